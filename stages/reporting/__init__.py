"""Statistics, plots and HTML reports. Nothing here imports torch."""
