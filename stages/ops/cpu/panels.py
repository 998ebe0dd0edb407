"""The SIMD inner loops of sparse-dense products: gather and scatter for one row.

A plain loop would accumulate every neighbour in memory. These keep a panel, a block of adjacent
columns, in up to eight registers while they visit all neighbours. A panel has `n_used` columns.
"""

from typing import Any

import numpy as np

from .jit import inlined
from .vector import REGISTER, add_scaled, load, prefetch, store, zeros

# The prefetch distance in floats, and its maximum in non-zeros.
FLOATS_AHEAD = 1536
MAX_NONZEROS_AHEAD = 48


@inlined
def prefetch_ahead(
    like: Any, n_used: int, x: Any, sources: np.ndarray, nonzero: int, column: int
) -> None:
    ahead = np.uint64(nonzero) + np.uint64(min(FLOATS_AHEAD // n_used, MAX_NONZEROS_AHEAD))
    prefetch(like, x, sources[min(ahead, np.uint64(len(sources) - 1))], column)


@inlined
def _gather_panel(
    total: Any, n_used: int, column: int, sources: Any, weights: Any, x: Any, out: Any, row: int
) -> int:
    for nonzero in range(len(weights)):
        prefetch_ahead(total, n_used, x, sources, nonzero, column)
        total = add_scaled(
            total, weights[nonzero], load(total, x, sources[nonzero], column, n_used)
        )
    store(total, out, row, column, n_used)
    return column + n_used


@inlined
def _gather_narrow_panel(
    total: Any, n_used: int, column: int, sources: Any, weights: Any, x: Any, out: Any, row: int
) -> int:
    """Sum a narrow panel with two accumulators, to hide the latency of dependent additions."""
    total_2 = total
    for pair in range(len(weights) // 2):
        even = np.uint64(2 * pair)
        odd = np.uint64(2 * pair + 1)
        if n_used > 2:  # for narrower rows, prefetching costs more than it saves
            prefetch_ahead(total, n_used, x, sources, 2 * pair, column)
            prefetch_ahead(total, n_used, x, sources, 2 * pair + 1, column)
        total = add_scaled(total, weights[even], load(total, x, sources[even], column, n_used))
        total_2 = add_scaled(total_2, weights[odd], load(total_2, x, sources[odd], column, n_used))
    if len(weights) % 2:
        last = len(weights) - 1
        total = add_scaled(total, weights[last], load(total, x, sources[last], column, n_used))
    store(total + total_2, out, row, column, n_used)
    return column + n_used


@inlined
def gather_row(sources: np.ndarray, weights: np.ndarray, x: Any, out: np.ndarray, row: int) -> None:
    """Set out[row] = Σ_e weights[e] · x[sources[e]].

    `sources` may be longer than `weights`; the surplus is used only to prefetch for the next rows.
    `x` is a matrix, or a pair of matrices that are read as if concatenated along the rows.
    """
    stop = out.shape[1]
    column = np.int64(0)
    while stop - column >= 128 and 8 * REGISTER >= 128:
        column = _gather_panel(zeros(128), 128, column, sources, weights, x, out, row)
    while stop - column >= 64:
        column = _gather_panel(zeros(64), 64, column, sources, weights, x, out, row)
    if stop - column >= 32:
        column = _gather_panel(zeros(32), 32, column, sources, weights, x, out, row)
    if stop - column >= 16:
        column = _gather_panel(zeros(16), 16, column, sources, weights, x, out, row)
    if stop - column > 8:
        _gather_narrow_panel(zeros(16), stop - column, column, sources, weights, x, out, row)
    elif stop - column == 2:  # the outputs for two classes
        _gather_narrow_panel(zeros(2), 2, column, sources, weights, x, out, row)
    elif stop > column:
        _gather_narrow_panel(zeros(8), stop - column, column, sources, weights, x, out, row)


@inlined
def _scatter_panel(
    like: Any, n_used: int, column: int, columns: Any, weights: Any, x: Any, out: Any, row: int
) -> int:
    vector = load(like, x, row, column, n_used)
    for nonzero in range(len(weights)):
        previous = load(like, out, columns[nonzero], column, n_used)
        store(add_scaled(previous, weights[nonzero], vector), out, columns[nonzero], column, n_used)
    return column + n_used


@inlined
def scatter_row(
    columns: np.ndarray, weights: np.ndarray, x: np.ndarray, out: np.ndarray, row: int
) -> None:
    """Add weights[e] · x[row] to out[columns[e]], for every e."""
    stop = x.shape[1]
    column = np.int64(0)
    while stop - column >= 64:
        column = _scatter_panel(zeros(64), 64, column, columns, weights, x, out, row)
    while stop - column >= 16:
        column = _scatter_panel(zeros(16), 16, column, columns, weights, x, out, row)
    if stop > column:
        _scatter_panel(zeros(16), stop - column, column, columns, weights, x, out, row)
