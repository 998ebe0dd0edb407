"""The graph record and the HDF5 artifacts that join the stages."""
