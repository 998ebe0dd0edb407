"""One file per architecture: `Settings`, and `build(settings, shape)`."""
