"""Column encoders, one module per kind of column."""
