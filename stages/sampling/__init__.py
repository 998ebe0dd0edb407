"""One file per sampler: `Settings`, and a `Sampler` that turns nodes into blocks."""
