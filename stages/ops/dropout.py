"""Dropout that stores no mask: the backward pass draws it again from the same key."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from graphmill.ops import backend
from graphmill.ops.backend import array
from graphmill.ops.cpu.jit import parallel_kernel
from graphmill.ops.cpu.random import uniform


def dropout(x: Tensor, rate: float) -> Tensor:
    """Zero each entry with probability `rate`, and divide the others by 1 − rate."""
    if rate == 0:
        return x
    if not backend.on_numba(x):
        return torch.nn.functional.dropout(x, rate)
    return _Dropout.apply(x, rate, backend.draw_key())


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, key: np.uint64) -> Tensor:
        ctx.rate = rate
        ctx.key = key
        return _dropped(x, rate, key)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _dropped(gradient, ctx.rate, ctx.key), None, None


def _dropped(x: Tensor, rate: float, key: np.uint64) -> Tensor:
    out = x.new_empty(x.shape)
    _drop(array(x).reshape(-1), rate, key, array(out).reshape(-1))
    return out


@parallel_kernel
def _drop(x: np.ndarray, rate: float, key: np.uint64, out: np.ndarray) -> None:
    scale = np.float32(1 / (1 - rate))
    for item in prange(len(x)):
        out[item] = x[item] * (scale if uniform(key, item) >= rate else np.float32(0))
