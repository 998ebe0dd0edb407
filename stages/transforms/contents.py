"""HetGNN's contents: a few vectors of one width for each node, of any type (Zhang et al. 2019)."""

import numpy as np
from scipy import sparse

from ..graph.view import View
from ..storage.artifact import Arrays
from .skipgram import walk_vectors

WALKS = 10
LENGTH = 20
WINDOW = 5


def compute(view: View, width: int) -> Arrays:
    """`vectors` (n, width) are DeepWalk's. `basis` (f, width) projects each type's features."""
    from sklearn.utils.extmath import randomized_svd  # here, to keep it out of training jobs

    basis = np.zeros((view.features.shape[1], width), np.float32)
    types = view.node_types()
    for number in np.unique(types):
        rows = view.features[np.flatnonzero(view.visible & (types == number))]
        # A column that one node alone has, such as a one-hot id, says nothing about any other.
        columns = np.flatnonzero((rows != 0).sum(axis=0) > 1)
        if rank := min(width, len(columns), rows.shape[0]):
            basis[columns, :rank] = randomized_svd(rows[:, columns], rank, random_state=0)[2].T
    return {"basis": basis, "vectors": walk_vectors(view.edges, width, WALKS, LENGTH, WINDOW, 0)}


def contents_of(view: View, basis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(n, k · width): each node's contents side by side, each with a mean square of 1 or 0.

    They are its walk vector and that of its neighbours of each type; and if there are features,
    their projection and that of all its neighbours. A node that the walks never met, being new,
    takes its neighbours' walk vector as its own.
    """
    adjacency = view.edges.to_scipy()
    types = view.node_types()
    walked = _unit(view.imputed(vectors))
    for _ in range(2):
        walked = np.where(walked.any(axis=1, keepdims=True), walked, _unit(adjacency @ walked))
    parts = [
        walked,
        *(adjacency @ (walked * (types == t)[:, None]) for t in range(types.max() + 1)),
    ]
    if basis.any():
        projected = _unit(view.features @ basis)
        parts += [projected, adjacency @ projected]
    return np.hstack([_unit(part) for part in parts]) * np.float32(vectors.shape[1] ** 0.5)


def _unit(rows: np.ndarray | sparse.csr_array) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32)
