"""Methods without a network, one file each: `Settings`, and `solve(settings, given)`."""
