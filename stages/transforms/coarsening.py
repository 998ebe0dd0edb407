"""A small stand-in for a graph that is too large to partition as it is."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..ops.cpu.jit import kernel
from ..ops.cpu.order import ROUNDS, propagate_labels

# Merged nodes have at most this share of a part, so that the parts can still be balanced.
SHARE_OF_A_PART = 1 / 8
# Edges between random nodes do not merge, so a merged node keeps only its heaviest links.
LINKS = 32


class Coarse(NamedTuple):
    """`merged` (n,) is each node's group. `links` (k, k) count edges, and `sizes` (k,) nodes."""

    links: sparse.csr_array
    sizes: np.ndarray
    merged: np.ndarray


def coarsened(indptr: np.ndarray, indices: np.ndarray, parts: int) -> Coarse:
    """The graph with its nodes merged into groups that are much smaller than a part."""
    largest = max(2, int(SHARE_OF_A_PART * (len(indptr) - 1) / parts))
    groups = np.arange(len(indptr) - 1, dtype=np.int32)
    propagate_labels(indptr, indices, groups, ROUNDS, largest)
    _, merged, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    members = np.argsort(merged, kind="stable")
    bounds = np.r_[0, np.cumsum(sizes)]
    heaviest = _heaviest_links(indptr, indices, merged.astype(np.int32), members, bounds, LINKS)
    links = sparse.csr_array(heaviest, shape=(len(sizes), len(sizes)))
    return Coarse(sparse.csr_array(links.maximum(links.T)), sizes, merged)


@kernel
def _heaviest_links(
    indptr: np.ndarray,
    indices: np.ndarray,
    merged: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    most: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, indices and offsets of a CSR without a diagonal."""
    count = len(bounds) - 1
    room = min(count * most, len(indices))
    weights = np.empty(room, np.int64)
    others = np.empty(room, np.int32)
    offsets = np.zeros(count + 1, np.int64)
    tally = np.zeros(count, np.int64)
    met = np.empty(count, np.int32)
    for group in range(count):
        distinct = 0
        for node in members[bounds[group] : bounds[group + 1]]:
            for source in indices[indptr[node] : indptr[node + 1]]:
                other = merged[source]
                if other != group:
                    met[distinct] = other
                    distinct += tally[other] == 0
                    tally[other] += 1
        ranked = np.argsort(-tally[met[:distinct]], kind="mergesort")
        kept = met[ranked[:most]]
        offsets[group + 1] = offsets[group] + len(kept)
        for place, other in enumerate(kept):
            others[offsets[group] + place] = other
            weights[offsets[group] + place] = tally[other]
        for other in met[:distinct]:
            tally[other] = 0
    return weights[: offsets[-1]], others[: offsets[-1]], offsets
