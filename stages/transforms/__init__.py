"""Work on a graph that is done once, before training."""
