"""The numba kernels."""
