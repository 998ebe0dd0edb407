"""Estimators, and the pipeline that takes one from tables to predictions."""
