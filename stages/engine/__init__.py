"""The training loop, layer-wise inference and saved models."""
