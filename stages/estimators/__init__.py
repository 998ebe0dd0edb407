"""Estimators, and the code that trains, restores and inspects them."""
