"""Preprocessing of a graph, which is done once before training."""
