"""The CPU kernel of fused attention, for both passes. ops/attention.py defines the symbols.

It computes the coefficients of all heads at once, in the lanes of a SIMD vector. So the heads are
the innermost axis, their count is a power of two, and they are tiled to fill a 16-float cache line.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from ..backend import array
from ..sparse import SparseMatrix
from . import vector
from .jit import csr_thread_range, inlined, parallel_kernel
from .panels import prefetch_ahead
from .random import mix
from .vector import CACHE_LINE, load, store, tiled, where_positive, zeros

NEGATIVE_SLOPE = 0.2
# The column offsets of each node's cache lines of scalars. A destination has three, which hold a,
# log Σ w exp(e) and D. A source has only the first, which holds b.
SCORE = 0
SHIFT = CACHE_LINE
INNER = 2 * CACHE_LINE


class EdgeDropout(NamedTuple):
    """Dropout on the attention coefficients. Both passes draw the same mask from the key."""

    rate: float
    key: np.uint64


def forward_sums(
    matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, dropout: EdgeDropout, with_slopes: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return y, Σ s k α z (if `with_slopes`), Σ s α and the log of the softmax's denominator."""
    heads = a.shape[1]
    lines = _cache_lines(a, a, a)  # the kernel overwrites the last two
    sources = _cache_lines(b)
    sums = _sums(matrix, lines, sources, z, dropout, backward=False, with_slopes=with_slopes)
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
    """Return ∂z, Σ s k α g and Σ s α D."""
    destinations = _cache_lines(a, log_total, d)
    sources = _cache_lines(b)
    return _sums(transposed, sources, destinations, g, dropout, backward=True, with_slopes=True)


def _cache_lines(*parts: Tensor) -> Tensor:
    """Tile each (n, heads) part to a cache line and concatenate them: (n, 16 · len(parts))."""
    return torch.stack(parts, 1).repeat(1, 1, CACHE_LINE // parts[0].shape[1]).flatten(1)


def _sums(
    matrix: SparseMatrix,
    row_lines: Tensor,
    column_lines: Tensor,
    x: Tensor,
    dropout: EdgeDropout,
    backward: bool,
    with_slopes: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum along each row: Σ k α x; Σ s k α x if `with_slopes`; Σ s α (Σ s α D if `backward`)."""
    rows = len(row_lines)
    heads = x.shape[2]
    sums = x.new_empty(rows, *x.shape[1:])
    sloped_sums = x.new_empty(rows if with_slopes else 0, *x.shape[1:])
    totals = x.new_empty(rows, CACHE_LINE)
    tensors = (row_lines, column_lines, x, sums, sloped_sums, totals)
    tables = tuple(array(tensor.flatten(1)) for tensor in tensors)
    _attend(*matrix.schedule, tables, *dropout, heads, backward, get_num_threads())
    return sums, sloped_sums, totals[:, :heads]


@inlined
def _slopes(logits: Any) -> Any:
    return where_positive(logits, zeros(CACHE_LINE) + 1, zeros(CACHE_LINE) + NEGATIVE_SLOPE)


@inlined
def _max_logit(sources: np.ndarray, weights: np.ndarray, a: Any, column_lines: np.ndarray) -> Any:
    """Return the row's largest logit e. LeakyReLU is monotonic, so it has the largest b."""
    top = zeros(CACHE_LINE) - 1e38
    for nonzero in range(len(weights)):
        if weights[nonzero] > 0:
            b = load(top, column_lines, sources[nonzero], SCORE, CACHE_LINE)
            top = where_positive(b - top, b, top)
    return _slopes(a + top) * (a + top)


@inlined
def _attend_panel(
    like: Any, used: int, column: int, row: int, edges: Any, tables: Any, options: Any
) -> int:
    """Sum `used` columns of one row, from `column` on. Returns the next column."""
    sources, weights = edges
    row_lines, column_lines, x, sums, sloped_sums, totals = tables
    rate, key, heads, backward = options
    summed = sloped_summed = like
    total = sloped_total = zeros(CACHE_LINE)
    score = load(total, row_lines, row, SCORE, CACHE_LINE)
    shift = total if backward else load(total, row_lines, row, SHIFT, CACHE_LINE)
    for nonzero in range(len(weights)):
        prefetch_ahead(like, used, x, sources, nonzero, column)
        if weights[nonzero] == 0:
            continue
        neighbour = np.int64(sources[nonzero])
        logits = score + load(total, column_lines, neighbour, SCORE, CACHE_LINE)
        if backward:
            shift = load(total, column_lines, neighbour, SHIFT, CACHE_LINE)
        slopes = _slopes(logits)
        p = vector.exp(slopes * logits - shift) * weights[nonzero]
        total = total + p
        sloped = slopes * p
        if backward:
            sloped = sloped * load(total, column_lines, neighbour, INNER, CACHE_LINE)
        sloped_total = sloped_total + sloped
        if rate:
            edge = (neighbour << 32) + row if backward else (row << 32) + neighbour
            noise = vector.uniforms(total, mix(key, edge), heads)
            p = where_positive(noise - rate, p * (1 / (1 - rate)), zeros(CACHE_LINE))
        message = load(like, x, neighbour, column, used)
        summed = summed + tiled(p, like) * message
        sloped_summed = sloped_summed + tiled(slopes * p, like) * message
    scale = zeros(CACHE_LINE) + 1
    if not backward:  # the forward pass has yet to divide by the softmax's denominator
        store(total, row_lines, row, INNER, CACHE_LINE)
        scale = where_positive(total, vector.reciprocal(total), total)
    store(summed * tiled(scale, like), sums, row, column, used)
    store(sloped_total * scale, totals, row, 0, CACHE_LINE)
    if len(sloped_sums):
        store(sloped_summed * tiled(scale, like), sloped_sums, row, column, used)
    return column + used


@inlined
def _attend_row(row: int, edges: Any, tables: Any, options: Any) -> None:
    row_lines, column_lines, x = tables[:3]
    _, _, _, backward = options
    if not backward:
        a = load(zeros(CACHE_LINE), row_lines, row, SCORE, CACHE_LINE)
        store(_max_logit(edges[0], edges[1], a, column_lines), row_lines, row, SHIFT, CACHE_LINE)
    width = x.shape[1]
    column = np.int64(0)
    while width - column > CACHE_LINE:
        used = min(64, width - column)
        column = _attend_panel(zeros(64), used, column, row, edges, tables, options)
    if width > column:
        _attend_panel(zeros(CACHE_LINE), width - column, column, row, edges, tables, options)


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
    # A parallel loop cannot capture this tuple of arrays, so it is unpacked and rebuilt inside.
    row_lines, column_lines, x, sums, sloped_sums, totals = tables
    for thread in prange(threads):
        first, last = csr_thread_range(indptr, thread, threads)
        for position in range(first, last):
            edges = (indices[indptr[position] :], values[indptr[position] : indptr[position + 1]])
            row = rows[position] if len(rows) else position
            arrays = (row_lines, column_lines, x, sums, sloped_sums, totals)
            _attend_row(row, edges, arrays, (rate, key, heads, backward))
