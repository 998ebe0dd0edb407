"""Dropout that stores no mask: the backward pass draws it again from the same key."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from . import backend
from .backend import array
from .cpu.jit import inlined, parallel_kernel
from .cpu.random import mix
from .cpu.vector import load, store, uniforms, where_positive, zeros

LANES = 64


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
    _drop(array(x).reshape(1, -1), np.float32(rate), key, array(out).reshape(1, -1))
    return out


@inlined
def _drop_lanes(
    x: np.ndarray, rate: np.float32, key: np.uint64, out: np.ndarray, start: int, used: int
) -> None:
    nothing = zeros(LANES)
    kept = load(nothing, x, 0, start, used) * (np.float32(1) / (np.float32(1) - rate))
    chances = uniforms(nothing, mix(key, start), LANES)
    store(where_positive(chances - rate, kept, nothing), out, 0, start, used)


@parallel_kernel
def _drop(x: np.ndarray, rate: np.float32, key: np.uint64, out: np.ndarray) -> None:
    """Of one row."""
    whole, rest = divmod(x.shape[1], LANES)
    for number in prange(whole):
        _drop_lanes(x, rate, key, out, LANES * np.int64(number), LANES)
    if rest:
        _drop_lanes(x, rate, key, out, LANES * whole, rest)
