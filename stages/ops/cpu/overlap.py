"""The columns that two rows of a sparse matrix share."""

import numpy as np

from .jit import kernel


@kernel
def shared_columns(
    indptr: np.ndarray, indices: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A CSR with a row for each of (k, 2) pairs of rows, whose columns ascend.

    The shorter row is sought in the longer, so a hub costs little.
    """
    lengths = indptr[1:] - indptr[:-1]
    shared = np.empty(np.minimum(lengths[pairs[:, 0]], lengths[pairs[:, 1]]).sum(), np.int32)
    starts = np.zeros(len(pairs) + 1, np.int64)
    count = 0
    for pair, (u, v) in enumerate(pairs):
        if lengths[u] > lengths[v]:
            u, v = v, u
        longer = indices[indptr[v] : indptr[v + 1]]
        for column in indices[indptr[u] : indptr[u + 1]]:
            place = np.searchsorted(longer, column)
            if place < len(longer) and longer[place] == column:
                shared[count] = column
                count += 1
        starts[pair + 1] = count
    return starts, shared[:count]
