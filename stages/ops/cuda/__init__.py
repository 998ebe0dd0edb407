"""Aggregation in Triton, which is imported only by a job that asks for it."""
