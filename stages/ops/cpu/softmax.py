"""The sums of attention.py on the CPU, by one kernel for both passes.

It computes the coefficients of all heads at once, in the lanes of a vector. For that the heads are
the innermost axis and a power of two, and repeat along a line of 16 floats.
"""

from typing import Any

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from graphmill.ops.backend import array
from graphmill.ops.cpu.jit import inlined, parallel_kernel, share
from graphmill.ops.cpu.panels import ask_ahead
from graphmill.ops.cpu.random import mix
from graphmill.ops.cpu.vector import (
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
from graphmill.ops.sparse import SparseMatrix

SLOPE = 0.2
# Where a node's three lines start. For a destination they are a, log Σ w exp(e) and D.
SCORE, SHIFT, INNER = 0, LINE, 2 * LINE

# The rate and the key of dropout.
Draws = tuple[float, np.uint64]


def forward_sums(
    matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, draws: Draws, sloped: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """y, Σ s k α z if `sloped`, Σ s α, and the logarithm of the softmax's denominator."""
    lines = _lines(a, a, a)  # of which the kernel overwrites the last two
    sums = _sums(matrix, lines, _lines(b), z, *draws, False, sloped)
    peak, total = (lines[:, start : start + a.shape[1]] for start in (SHIFT, INNER))
    return *sums, peak + total.log()


def backward_sums(
    transposed: SparseMatrix,
    g: Tensor,
    a: Tensor,
    b: Tensor,
    draws: Draws,
    log_total: Tensor,
    d: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """∂z, Σ s k α g and Σ s α D."""
    return _sums(transposed, _lines(b), _lines(a, log_total, d), g, *draws, True, True)


def _lines(*parts: Tensor) -> Tensor:
    """Each (n, heads) repeated to a line: (n, 16 len(parts))."""
    return torch.stack(parts, 1).repeat(1, 1, LINE // parts[0].shape[1]).flatten(1)


def _sums(
    matrix: SparseMatrix,
    own: Tensor,
    others: Tensor,
    x: Tensor,
    rate: float,
    key: np.uint64,
    back: bool,
    sloped: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Along each row: Σ k α x; Σ s k α x if `sloped`; and Σ s α, or going `back` Σ s α D."""
    rows, heads = len(own), x.shape[2]
    sums = (x.new_empty(rows, *x.shape[1:]), x.new_empty(rows * sloped, *x.shape[1:]))
    totals = x.new_empty(rows, LINE)
    tables = tuple(array(tensor.flatten(1)) for tensor in (own, others, x, *sums, totals))
    _attend(*matrix.schedule, tables, rate, key, heads, back, get_num_threads())
    return *sums, totals[:, :heads]


@inlined
def _slopes(logits: Any) -> Any:
    return where_positive(logits, zeros(LINE) + 1, zeros(LINE) + SLOPE)


@inlined
def _peak(sources: np.ndarray, weights: np.ndarray, a: Any, others: np.ndarray) -> Any:
    """The row's largest e, which belongs to its largest b."""
    top = zeros(LINE) - 1e38
    for entry in range(len(weights)):
        if weights[entry] > 0:
            b = load(top, others, sources[entry], SCORE, LINE)
            top = where_positive(b - top, b, top)
    return _slopes(a + top) * (a + top)


@inlined
def _panel(like: Any, used: int, column: int, row: int, edges: Any, tables: Any, draws: Any) -> int:
    sources, weights = edges
    own, others, x, sums, sloped_sums, totals = tables
    rate, key, heads, back = draws
    summed, sloped_summed, total, sloped_total = like, like, zeros(LINE), zeros(LINE)
    score = load(total, own, row, SCORE, LINE)
    shift = total if back else load(total, own, row, SHIFT, LINE)
    for entry in range(len(weights)):
        ask_ahead(like, used, x, sources, entry, column)
        if weights[entry] == 0:
            continue
        other = np.int64(sources[entry])
        logits = score + load(total, others, other, SCORE, LINE)
        if back:
            shift = load(total, others, other, SHIFT, LINE)
        slopes = _slopes(logits)
        p = exp(slopes * logits - shift) * weights[entry]
        total = total + p
        sloped = slopes * p * load(total, others, other, INNER, LINE) if back else slopes * p
        sloped_total = sloped_total + sloped
        if rate:
            edge = (other << 32) + row if back else (row << 32) + other
            chances = uniforms(total, mix(key, edge), heads)
            p = where_positive(chances - rate, p * (1 / (1 - rate)), zeros(LINE))
        message = load(like, x, other, column, used)
        summed = summed + tiled(p, like) * message
        sloped_summed = sloped_summed + tiled(slopes * p, like) * message
    scale = zeros(LINE) + 1
    if not back:  # where p has yet to become α
        store(total, own, row, INNER, LINE)
        scale = where_positive(total, reciprocal(total), total)
    store(summed * tiled(scale, like), sums, row, column, used)
    store(sloped_total * scale, totals, row, 0, LINE)
    if len(sloped_sums):
        store(sloped_summed * tiled(scale, like), sloped_sums, row, column, used)
    return column + used


@inlined
def _row(row: int, edges: Any, tables: Any, draws: Any) -> None:
    own, others, x = tables[:3]
    if not draws[3]:
        peak = _peak(edges[0], edges[1], load(zeros(LINE), own, row, SCORE, LINE), others)
        store(peak, own, row, SHIFT, LINE)
    column, width = np.int64(0), x.shape[1]
    while width - column > LINE:
        column = _panel(zeros(64), min(64, width - column), column, row, edges, tables, draws)
    if width > column:
        _panel(zeros(LINE), width - column, column, row, edges, tables, draws)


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
    back: bool,
    threads: int,
) -> None:
    own, others, x, sums, sloped_sums, totals = tables  # a parallel loop takes no tuple of arrays
    for thread in prange(threads):
        first, last = share(indptr, thread, threads)
        for turn in range(first, last):
            edges = (indices[indptr[turn] :], values[indptr[turn] : indptr[turn + 1]])
            row = rows[turn] if len(rows) else turn
            _row(row, edges, (own, others, x, sums, sloped_sums, totals), (rate, key, heads, back))
