"""One reader per file format or generator: `Settings`, and `read(settings, files)`."""
