"""Gathering rows of a tensor."""

import numpy as np
import torch
from torch import Tensor


def gather_rows(vectors: Tensor, rows: np.ndarray) -> Tensor:
    """vectors[rows], by the operator whose gradient is fast and repeats bit for bit."""
    places = torch.from_numpy(rows.ravel()).to(vectors.device, torch.int64)
    return vectors.index_select(0, places).unflatten(0, rows.shape)
