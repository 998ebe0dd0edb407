"""The sums of attention.py on the CPU, by one kernel for both passes.

It computes the coefficients of all heads at once, in the lanes of a vector. For that the heads are
the innermost axis and a power of two, and repeat along a line of 16 floats.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from ..backend import array
from ..sparse import SparseMatrix
from .jit import inlined, parallel_kernel, share
from .panels import prefetch_ahead
from .random import mix
from .vector import (
    LINE,
    exp,
    load,
    reciprocal,
    store,
    tiled,
    uniforms,
    where_positive,
    zeros,
)

SLOPE = 0.2
# Each node has up to three lines of scalars, which start at these columns. For a destination they
# hold a, log Σ w exp(e) and D. A source has only the first, which holds b.
SCORE = 0
SHIFT = LINE
INNER = 2 * LINE


class EdgeDropout(NamedTuple):
    """Dropout on the coefficients. Both passes draw the same mask from the key."""

    rate: float
    key: np.uint64


def forward_sums(
    matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, dropout: EdgeDropout, with_slopes: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """y, Σ s k α z if `with_slopes`, Σ s α, and the logarithm of the softmax's denominator."""
    heads = a.shape[1]
    lines = _lines(a, a, a)  # the kernel overwrites the last two
    sums = _sums(matrix, lines, _lines(b), z, dropout, backward=False, with_slopes=with_slopes)
    peak = lines[:, SHIFT : SHIFT + heads]
    total = lines[:, INNER : INNER + heads]
    return *sums, peak + total.log()


def backward_sums(
    transposed: SparseMatrix,
    g: Tensor,
    a: Tensor,
    b: Tensor,
    dropout: EdgeDropout,
    log_total: Tensor,
    d: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """∂z, Σ s k α g and Σ s α D."""
    destinations = _lines(a, log_total, d)
    return _sums(transposed, _lines(b), destinations, g, dropout, backward=True, with_slopes=True)


def _lines(*parts: Tensor) -> Tensor:
    """The (n, heads) parts side by side, each repeated to fill a line: (n, LINE · len(parts))."""
    return torch.stack(parts, 1).repeat(1, 1, LINE // parts[0].shape[1]).flatten(1)


def _sums(
    matrix: SparseMatrix,
    row_lines: Tensor,
    column_lines: Tensor,
    x: Tensor,
    dropout: EdgeDropout,
    backward: bool,
    with_slopes: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Along each row: Σ k α x; Σ s k α x if `with_slopes`; and Σ s α, or `backward` Σ s α D."""
    rows = len(row_lines)
    heads = x.shape[2]
    sums = x.new_empty(rows, *x.shape[1:])
    sloped_sums = x.new_empty(rows if with_slopes else 0, *x.shape[1:])
    totals = x.new_empty(rows, LINE)
    tensors = (row_lines, column_lines, x, sums, sloped_sums, totals)
    tables = tuple(array(tensor.flatten(1)) for tensor in tensors)
    _attend(*matrix.schedule, tables, *dropout, heads, backward, get_num_threads())
    return sums, sloped_sums, totals[:, :heads]


@inlined
def _slopes(logits: Any) -> Any:
    return where_positive(logits, zeros(LINE) + 1, zeros(LINE) + SLOPE)


@inlined
def _peak(sources: np.ndarray, weights: np.ndarray, a: Any, column_lines: np.ndarray) -> Any:
    """The row's largest e, which belongs to its largest b."""
    top = zeros(LINE) - 1e38
    for entry in range(len(weights)):
        if weights[entry] > 0:
            b = load(top, column_lines, sources[entry], SCORE, LINE)
            top = where_positive(b - top, b, top)
    return _slopes(a + top) * (a + top)


@inlined
def _panel(
    like: Any, used: int, column: int, row: int, edges: Any, tables: Any, options: Any
) -> int:
    """Sum `used` columns of one row, from `column` on. Returns the next column."""
    sources, weights = edges
    row_lines, column_lines, x, sums, sloped_sums, totals = tables
    rate, key, heads, backward = options
    summed = sloped_summed = like
    total = sloped_total = zeros(LINE)
    score = load(total, row_lines, row, SCORE, LINE)
    shift = total if backward else load(total, row_lines, row, SHIFT, LINE)
    for entry in range(len(weights)):
        prefetch_ahead(like, used, x, sources, entry, column)
        if weights[entry] == 0:
            continue
        other = np.int64(sources[entry])
        logits = score + load(total, column_lines, other, SCORE, LINE)
        if backward:
            shift = load(total, column_lines, other, SHIFT, LINE)
        slopes = _slopes(logits)
        p = exp(slopes * logits - shift) * weights[entry]
        total = total + p
        sloped = (
            slopes * p * load(total, column_lines, other, INNER, LINE) if backward else slopes * p
        )
        sloped_total = sloped_total + sloped
        if rate:
            edge = (other << 32) + row if backward else (row << 32) + other
            chances = uniforms(total, mix(key, edge), heads)
            p = where_positive(chances - rate, p * (1 / (1 - rate)), zeros(LINE))
        message = load(like, x, other, column, used)
        summed = summed + tiled(p, like) * message
        sloped_summed = sloped_summed + tiled(slopes * p, like) * message
    scale = zeros(LINE) + 1
    if not backward:  # the forward pass has yet to divide by the softmax's denominator
        store(total, row_lines, row, INNER, LINE)
        scale = where_positive(total, reciprocal(total), total)
    store(summed * tiled(scale, like), sums, row, column, used)
    store(sloped_total * scale, totals, row, 0, LINE)
    if len(sloped_sums):
        store(sloped_summed * tiled(scale, like), sloped_sums, row, column, used)
    return column + used


@inlined
def _row(row: int, edges: Any, tables: Any, options: Any) -> None:
    row_lines, column_lines, x = tables[:3]
    _, _, _, backward = options
    if not backward:
        peak = _peak(
            edges[0], edges[1], load(zeros(LINE), row_lines, row, SCORE, LINE), column_lines
        )
        store(peak, row_lines, row, SHIFT, LINE)
    width = x.shape[1]
    column = np.int64(0)
    while width - column > LINE:
        column = _panel(zeros(64), min(64, width - column), column, row, edges, tables, options)
    if width > column:
        _panel(zeros(LINE), width - column, column, row, edges, tables, options)


@parallel_kernel
def _attend(
    rows: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    tables: tuple[np.ndarray, ...],
    rate: float,
    key: np.uint64,
    heads: int,
    backward: bool,
    threads: int,
) -> None:
    # A parallel loop cannot capture a tuple of arrays, so it is taken apart and built again inside.
    row_lines, column_lines, x, sums, sloped_sums, totals = tables
    for thread in prange(threads):
        first, last = share(indptr, thread, threads)
        for turn in range(first, last):
            edges = (indices[indptr[turn] :], values[indptr[turn] : indptr[turn + 1]])
            row = rows[turn] if len(rows) else turn
            _row(
                row,
                edges,
                (row_lines, column_lines, x, sums, sloped_sums, totals),
                (rate, key, heads, backward),
            )
