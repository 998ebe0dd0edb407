"""A user's own tables: reading them, encoding their columns, and proposing what each is for."""
