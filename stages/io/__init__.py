"""Readers and writers of table formats, and parsers for numbers, dates and ids."""
