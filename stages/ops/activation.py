"""Normalisation, ReLU and a residual in one pass over the rows, each way. For the CPU.

    y = relu(γ x̂ + β) + residual,    x̂ = (x − μ) r,    r = 1 / √(σ² + ε)

μ and σ² are those of a row (layer normalisation) or of a column (batch normalisation). With
g = ∂y where the ReLU is open and 0 elsewhere, and means taken as for μ,

    ∂x = r (γ g − mean(γ g) − x̂ mean(γ g x̂))
"""

from typing import Any

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from .backend import array
from .cpu.jit import inlined, parallel_kernel, reordering_kernel

ZERO = np.float32(0)


class LayerNormRelu(torch.autograd.Function):
    """(n, width) → (n, width). The `residual` may be None."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, gain: Tensor, shift: Tensor, residual: Tensor | None, eps: float
    ) -> Tensor:
        out = x.new_empty(x.shape)
        ctx.statistics = np.empty((len(x), 2), np.float32)
        ctx.save_for_backward(x, gain, shift)
        inputs = array(x), array(gain), array(shift), _or_no_rows(residual)
        _layer_forward(*inputs, np.float32(eps), ctx.statistics, array(out), get_num_threads())
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, gain, shift = map(array, ctx.saved_tensors)
        of_x = gradient.new_empty(x.shape)
        sums = np.zeros((get_num_threads(), 2, x.shape[1]), np.float32)
        _layer_backward(x, gain, shift, ctx.statistics, array(gradient), array(of_x), sums)
        of_gain, of_shift = torch.from_numpy(sums.sum(0))
        return of_x, of_gain, of_shift, gradient if ctx.needs_input_grad[3] else None, None


def column_moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """(n, width) → the mean and the variance of each column, without gradients."""
    sums = np.zeros((get_num_threads(), 2, x.shape[1]))
    _column_sums(array(x), sums)
    mean, square = torch.from_numpy(sums.sum(0) / len(x))
    return mean.float(), (square - mean**2).clamp(min=0).float()


class BatchNormRelu(torch.autograd.Function):
    """(n, width) → (n, width). `statistics` (2, width) must be the μ and r of x's own columns."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        gain: Tensor,
        shift: Tensor,
        residual: Tensor | None,
        statistics: Tensor,
    ) -> Tensor:
        out = x.new_empty(x.shape)
        ctx.save_for_backward(x, gain, shift, statistics)
        inputs = array(x), array(gain), array(shift), _or_no_rows(residual)
        _batch_forward(*inputs, array(statistics), array(out))
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, gain, shift, statistics = map(array, ctx.saved_tensors)
        of_x = gradient.new_empty(x.shape)
        sums = np.zeros((get_num_threads(), 2, x.shape[1]), np.float32)
        _batch_open(x, gain, shift, statistics, array(gradient), array(of_x), sums)
        totals = sums.sum(0)
        _batch_backward(x, gain, statistics, totals / np.float32(len(x)), array(of_x))
        of_gain, of_shift = torch.from_numpy(totals)
        return of_x, of_gain, of_shift, gradient if ctx.needs_input_grad[3] else None, None


def _or_no_rows(residual: Tensor | None) -> np.ndarray:
    return np.empty((0, 0), np.float32) if residual is None else array(residual)


@inlined
def _rows_of(thread: int, threads: int, rows: int) -> tuple[np.int64, np.int64]:
    return rows * np.int64(thread) // threads, rows * (np.int64(thread) + 1) // threads


@inlined
def _relu(value: float) -> Any:
    """A NaN stays one, so that a diverged run is noticed."""
    return ZERO if value < 0 else value


@inlined
def _add_row(out: np.ndarray, residual: np.ndarray, row: int) -> None:
    for column in range(residual.shape[1]):
        out[row, column] += residual[row, column]


@reordering_kernel
def _layer_rows(
    x: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    residual: np.ndarray,
    eps: np.float32,
    statistics: np.ndarray,
    out: np.ndarray,
) -> None:
    width = x.shape[1]
    for row in range(len(x)):
        mean = variance = ZERO
        for column in range(width):
            mean += x[row, column]
        mean /= np.float32(width)
        for column in range(width):
            variance += (x[row, column] - mean) * (x[row, column] - mean)
        r = np.float32(1) / np.sqrt(variance / np.float32(width) + eps)
        statistics[row, 0] = mean
        statistics[row, 1] = r
        for column in range(width):
            out[row, column] = _relu((x[row, column] - mean) * r * gain[column] + shift[column])
        _add_row(out, residual, row)


@parallel_kernel
def _layer_forward(
    x: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    residual: np.ndarray,
    eps: np.float32,
    statistics: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    for thread in prange(threads):
        a, b = _rows_of(thread, threads, len(x))
        _layer_rows(x[a:b], gain, shift, residual[a:b], eps, statistics[a:b], out[a:b])


@reordering_kernel
def _layer_gradients(
    x: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    statistics: np.ndarray,
    gradient: np.ndarray,
    of_x: np.ndarray,
    sums: np.ndarray,
) -> None:
    width = x.shape[1]
    of_gain = sums[0]
    of_shift = sums[1]
    for row in range(len(x)):
        mean = statistics[row, 0]
        r = statistics[row, 1]
        plain = along = ZERO
        for column in range(width):
            unit = (x[row, column] - mean) * r
            incoming = gradient[row, column]
            g = incoming if unit * gain[column] + shift[column] > 0 else ZERO
            of_x[row, column] = g
            plain += gain[column] * g
            along += gain[column] * g * unit
        plain /= np.float32(width)
        along /= np.float32(width)
        for column in range(width):
            of_gain[column] += of_x[row, column] * (x[row, column] - mean) * r
            of_shift[column] += of_x[row, column]
        for column in range(width):
            unit = (x[row, column] - mean) * r
            of_x[row, column] = r * (gain[column] * of_x[row, column] - plain - unit * along)


@parallel_kernel
def _layer_backward(
    x: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    statistics: np.ndarray,
    gradient: np.ndarray,
    of_x: np.ndarray,
    sums: np.ndarray,
) -> None:
    for thread in prange(len(sums)):
        a, b = _rows_of(thread, len(sums), len(x))
        _layer_gradients(
            x[a:b], gain, shift, statistics[a:b], gradient[a:b], of_x[a:b], sums[thread]
        )


@parallel_kernel
def _column_sums(x: np.ndarray, sums: np.ndarray) -> None:
    for thread in prange(len(sums)):
        a, b = _rows_of(thread, len(sums), len(x))
        for row in range(a, b):
            for column in range(x.shape[1]):
                value = np.float64(x[row, column])
                sums[thread, 0, column] += value
                sums[thread, 1, column] += value * value


@parallel_kernel
def _batch_forward(
    x: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    residual: np.ndarray,
    statistics: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in prange(len(x)):
        for column in range(x.shape[1]):
            unit = (x[row, column] - statistics[0, column]) * statistics[1, column]
            out[row, column] = _relu(unit * gain[column] + shift[column])
        _add_row(out, residual, row)


@parallel_kernel
def _batch_open(
    x: np.ndarray,
    gain: np.ndarray,
    shift: np.ndarray,
    statistics: np.ndarray,
    gradient: np.ndarray,
    g: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Write g, and add Σ g x̂ and Σ g to each thread's `sums`."""
    for thread in prange(len(sums)):
        a, b = _rows_of(thread, len(sums), len(x))
        for row in range(a, b):
            for column in range(x.shape[1]):
                unit = (x[row, column] - statistics[0, column]) * statistics[1, column]
                incoming = gradient[row, column]
                g[row, column] = incoming if unit * gain[column] + shift[column] > 0 else ZERO
            for column in range(x.shape[1]):
                unit = (x[row, column] - statistics[0, column]) * statistics[1, column]
                sums[thread, 0, column] += g[row, column] * unit
            for column in range(x.shape[1]):
                sums[thread, 1, column] += g[row, column]


@parallel_kernel
def _batch_backward(
    x: np.ndarray, gain: np.ndarray, statistics: np.ndarray, means: np.ndarray, g: np.ndarray
) -> None:
    """From g to ∂x, in place. `means` are those of g x̂ and of g."""
    for row in prange(len(x)):
        for column in range(x.shape[1]):
            r = statistics[1, column]
            unit = (x[row, column] - statistics[0, column]) * r
            centred = g[row, column] - means[1, column] - unit * means[0, column]
            g[row, column] = r * gain[column] * centred
