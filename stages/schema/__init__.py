"""Schema inference: the keys, timestamps, features and target of a user's tables."""
