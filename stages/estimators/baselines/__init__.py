"""The classical baselines. Each model is a module with a `Settings` and an `Estimator`."""
