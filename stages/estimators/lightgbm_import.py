"""LightGBM, in a module of its own so that a study is validated without importing it."""

# isort: off
import torch  # noqa: F401  It bundles the OpenMP library that LightGBM needs and a system may lack.
import lightgbm

__all__ = ["lightgbm"]
