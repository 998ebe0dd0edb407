"""The prediction tasks, with their splits, losses and metrics."""
