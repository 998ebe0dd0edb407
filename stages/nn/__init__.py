"""Architectures, one per file: each has `Settings` and `build(settings, shape)`."""
