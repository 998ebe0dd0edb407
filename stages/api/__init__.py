"""The command line and the Python functions over the pipeline."""
