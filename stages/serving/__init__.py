"""Applying a saved model to new tables: the `Predictor` that every interface calls."""
