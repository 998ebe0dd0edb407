"""The dot products of pairs of rows, without a copy of the rows for each pair."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .backend import array
from .cpu.jit import reordering_kernel


class PairDots(torch.autograd.Function):
    """z (n, width) on the CPU, and (k, 2) pairs of its rows → (k, 1)."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, pairs: np.ndarray) -> Tensor:
        if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(z):
            raise IndexError(f"A pair names a row that is not among the {len(z)}.")
        ctx.save_for_backward(z)
        ctx.pairs = np.ascontiguousarray(pairs, np.int64)
        vectors = array(z)
        return torch.from_numpy(row_dots(vectors, vectors, *ctx.pairs.T))[:, None]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (z,) = ctx.saved_tensors
        out = z.new_zeros(z.shape)
        _spread(array(z), ctx.pairs, array(gradient[:, 0]), array(out))
        return out, None


@reordering_kernel
def row_dots(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """(k,): left[rows[i]] · right[items[i]]. It checks no bounds."""
    dots = np.empty(len(rows), np.float32)
    for pair in range(len(rows)):
        one = left[rows[pair]]
        other = right[items[pair]]
        total = np.float32(0)
        for column in range(len(one)):
            total += one[column] * other[column]
        dots[pair] = total
    return dots


@reordering_kernel
def _spread(z: np.ndarray, pairs: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> None:
    """∂z_u += g z_v and ∂z_v += g z_u."""
    for pair in range(len(pairs)):
        scale = gradient[pair]
        for end in range(2):
            total = out[pairs[pair, end]]
            other = z[pairs[pair, 1 - end]]
            for column in range(len(total)):
                total[column] += scale * other[column]
