"""The leakage audit of a user's tables, which `init`, `fit` and `run` share."""
