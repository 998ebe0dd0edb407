"""Picking rows out of a CSR structure."""

import numpy as np

from graphmill.kernels.jit import kernel


def select_rows(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of a CSR of `rows` alone, and the position of each of its entries in the old."""
    return _select_rows(indptr, rows.astype(np.int32, copy=False))


@kernel
def _select_rows(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.zeros(len(rows) + 1, np.int64)
    for place, row in enumerate(rows):
        offsets[place + 1] = offsets[place] + indptr[row + 1] - indptr[row]
    entries = np.empty(offsets[-1], np.int64)
    for place, row in enumerate(rows):
        own = entries[offsets[place] : offsets[place + 1]]
        for step in range(len(own)):
            own[step] = indptr[row] + step
    return offsets, entries
