"""The training loop, its loader and checkpoints, and inference."""
