"""Study files and their expansion into jobs. Nothing here imports torch or numba."""
