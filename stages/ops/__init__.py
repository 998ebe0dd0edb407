"""Sparse operators with their gradients: numba on the CPU, torch on other devices."""
