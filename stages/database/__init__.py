"""Linked tables with times: reading them as a database, and guessing its schema."""
