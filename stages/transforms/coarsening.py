"""Graph coarsening by label propagation, for graphs that are too large to partition directly."""

import numpy as np
from scipy import sparse

from ..ops.cpu.jit import kernel
from ..ops.cpu.order import ROUNDS, propagate_labels

# A coarse node holds at most this fraction of a part, so that the parts can still be balanced.
MAX_PART_FRACTION = 1 / 8
# Random edges do not merge under coarsening, so a coarse node keeps only this many of its heaviest.
MAX_LINKS = 32


def coarsen(
    indptr: np.ndarray, indices: np.ndarray, parts: int
) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    """Merge nodes into k groups. Returns (k, k) edge counts, (k,) sizes and (n,) group ids."""
    max_size = max(2, int(MAX_PART_FRACTION * (len(indptr) - 1) / parts))
    groups = np.arange(len(indptr) - 1, dtype=np.int32)
    propagate_labels(indptr, indices, groups, ROUNDS, max_size)
    _, merged, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    members = np.argsort(merged, kind="stable")
    bounds = np.r_[0, np.cumsum(sizes)]
    heaviest = _heaviest_links(
        (indptr, indices), merged.astype(np.int32), members, bounds, MAX_LINKS
    )
    links = sparse.csr_array(heaviest, shape=(len(sizes), len(sizes)))
    return sparse.csr_array(links.maximum(links.T)), sizes, merged


@kernel
def _heaviest_links(
    csr: tuple, merged: np.ndarray, members: np.ndarray, bounds: np.ndarray, max_links: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the CSR (values, indices, indptr) of each group's heaviest edges to other groups."""
    indptr, indices = csr
    count = len(bounds) - 1
    capacity = min(count * max_links, len(indices))
    weights = np.empty(capacity, np.int64)
    others = np.empty(capacity, np.int32)
    offsets = np.zeros(count + 1, np.int64)
    edge_counts = np.zeros(count, np.int64)
    adjacent = np.empty(count, np.int32)
    for group in range(count):
        distinct = 0
        for node in members[bounds[group] : bounds[group + 1]]:
            for source in indices[indptr[node] : indptr[node + 1]]:
                other = merged[source]
                if other != group:
                    adjacent[distinct] = other
                    distinct += edge_counts[other] == 0
                    edge_counts[other] += 1
        ranked = np.argsort(-edge_counts[adjacent[:distinct]], kind="mergesort")
        heaviest = adjacent[ranked[:max_links]]
        offsets[group + 1] = offsets[group] + len(heaviest)
        for position, other in enumerate(heaviest):
            others[offsets[group] + position] = other
            weights[offsets[group] + position] = edge_counts[other]
        for other in adjacent[:distinct]:
            edge_counts[other] = 0
    return weights[: offsets[-1]], others[: offsets[-1]], offsets
