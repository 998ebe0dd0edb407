"""Weights that differ by the type of a node."""

import numpy as np
import torch
from torch import Tensor, nn


def by_type(modules: nn.ModuleList, x: Tensor, types: np.ndarray) -> Tensor:
    """Row i of x, through modules[types[i]]."""
    order = torch.from_numpy(np.argsort(types, kind="stable")).to(x.device)
    pieces = x.index_select(0, order).split(np.bincount(types, minlength=len(modules)).tolist())
    outputs = [module(piece) for module, piece in zip(modules, pieces, strict=True) if len(piece)]
    return torch.cat(outputs).index_select(0, order.argsort())
