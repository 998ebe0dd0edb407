"""The catalogue of data sets and the code that reads them."""
