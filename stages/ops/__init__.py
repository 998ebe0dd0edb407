"""Sparse operators with their gradients: numba on the CPU, and torch or Triton on a GPU."""
