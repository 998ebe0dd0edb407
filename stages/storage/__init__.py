"""HDF5 artifacts with typed metadata, and the migration of older formats."""
