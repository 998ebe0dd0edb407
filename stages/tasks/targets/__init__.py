"""The kinds of target: how each is learned, scored, and read off a model's outputs."""
