"""What is predicted: splits, losses and metrics."""
