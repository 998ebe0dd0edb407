"""Estimators without a network, one file each, with a `Settings` and an `Estimator`."""
