"""Samplers, one per file: each has `Settings` and a `Sampler` that makes blocks for seed nodes."""
