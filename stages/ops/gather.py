"""Gathering rows of a tensor."""

import numpy as np
import torch
from torch import Tensor


def gather_rows(vectors: Tensor, rows: np.ndarray) -> Tensor:
    """Return vectors[rows] by `index_select`, whose gradient is fast and deterministic."""
    positions = torch.from_numpy(rows.ravel()).to(vectors.device, torch.int64)
    return vectors.index_select(0, positions).unflatten(0, rows.shape)
