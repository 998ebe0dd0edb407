"""Reading and writing files: table formats, and the parsing of numbers, dates and ids."""
