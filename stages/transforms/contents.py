"""HetGNN's contents: several equal-width input vectors for each node (Zhang et al. 2019)."""

import numpy as np
from scipy import sparse

from ..graph.view import View
from ..storage.artifact import Arrays
from .skipgram import deepwalk_embeddings

WALKS_PER_NODE = 10
WALK_LENGTH = 20
WINDOW = 5


def compute(view: View, width: int) -> Arrays:
    """Return DeepWalk's `vectors` (n, width), and each node type's SVD `basis` (f, width)."""
    from sklearn.utils.extmath import randomized_svd  # slow to import, and training needs none

    basis = np.zeros((view.features.shape[1], width), np.float32)
    types = view.node_types()
    for node_type in np.unique(types):
        rows = view.features[np.flatnonzero(view.visible & (types == node_type))]
        # A column that is non-zero for only one node, such as a one-hot id, does not generalise.
        columns = np.flatnonzero((rows != 0).sum(axis=0) > 1)
        if rank := min(width, len(columns), rows.shape[0]):
            basis[columns, :rank] = randomized_svd(rows[:, columns], rank, random_state=0)[2].T
    return {
        "basis": basis,
        "vectors": deepwalk_embeddings(view.edges, width, WALKS_PER_NODE, WALK_LENGTH, WINDOW, 0),
    }


def content_vectors(view: View, basis: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Concatenate each node's k content vectors, each zero or of mean square 1: (n, k · width).

    They are its DeepWalk embedding and its neighbours' sum for each type. If there are features,
    their projection and its sum over all neighbours follow. A new node, which the walks never
    visited, takes its neighbours' embedding as its own.
    """
    adjacency = view.edges.to_scipy()
    types = view.node_types()
    deepwalk = _l2_normalised(view.impute(vectors))
    for _ in range(2):
        has_vector = deepwalk.any(axis=1, keepdims=True)
        deepwalk = np.where(has_vector, deepwalk, _l2_normalised(adjacency @ deepwalk))
    by_type = (adjacency @ (deepwalk * (types == t)[:, None]) for t in range(types.max() + 1))
    parts = [deepwalk, *by_type]
    if basis.any():
        projected = _l2_normalised(view.features @ basis)
        parts += [projected, adjacency @ projected]
    return np.hstack([_l2_normalised(part) for part in parts]) * np.float32(vectors.shape[1] ** 0.5)


def _l2_normalised(rows: np.ndarray | sparse.csr_array) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return (rows / np.where(lengths > 0, lengths, 1)).astype(np.float32)
