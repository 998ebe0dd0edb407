"""The catalogue of built-in data sets, and their readers."""
