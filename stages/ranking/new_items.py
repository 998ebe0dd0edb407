"""Cold-start recommendation: each new item is represented by the known items most like it."""

import numpy as np
from scipy import sparse

from ..graph.record import Graph
from ..graph.scaling import l2_normalise, scaled_rows
from .products import ProductScorer
from .queries import Catalogue, Queries, binary_matrix, node_queries, row_indices
from .scorer import Scorer

NEIGHBOURS = 10


def item_mixtures(
    trained: Graph, joined: Graph, item_type: str, has_features: np.ndarray
) -> sparse.csr_array:
    """Return M (joined nodes, trained nodes): each node as a weighted mean of trained nodes.

    A trained node maps to itself, and comes first in its type. A new item that `has_features` maps
    to its nearest trained items by cosine similarity. Any other node's row is empty.
    """
    indices = [joined.span(name)[: len(nodes)] for name, nodes in trained.node_types.items()]
    same = np.column_stack([np.concatenate(indices), np.arange(len(trained.types))])
    identity = binary_matrix(same, (len(joined.types), len(trained.types)))
    items = joined.node_types[item_type]
    first = joined.span(item_type).start
    old_count = len(trained.node_types[item_type])
    new = old_count + np.flatnonzero(has_features[joined.span(item_type)[old_count:]])
    if items.encoding.stand_in or not len(new):
        return identity

    unit = l2_normalise(items.features)
    catalogue = Catalogue(range(old_count), np.zeros(len(items)))
    similar = ProductScorer([unit, unit.T]).best(
        node_queries(new, len(items)), catalogue, NEIGHBOURS
    )
    rows, ranks = (similar.items >= 0).nonzero()
    ends = first + new[rows], trained.span(item_type).start + similar.items[rows, ranks]
    by_features = sparse.csr_array((similar.scores[rows, ranks] ** 2, ends), identity.shape)
    return identity + scaled_rows(by_features, 1)


class ColdStartScorer(Scorer):
    """Extends a scorer to a larger graph, whose nodes are the `mixtures` from `item_mixtures`."""

    def __init__(self, scorer: Scorer, catalogue: Catalogue, mixtures: sparse.csr_array) -> None:
        self._scorer = scorer
        self._catalogue = catalogue
        self._mixtures = mixtures

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        """Return the scorer's candidates, and each new item whose mixture holds one of them."""
        start = catalogue.items.start
        is_trained = np.zeros(queries.excluded.shape[1], np.float32)
        is_trained[start : start + len(self._catalogue.items)] = 1
        known = queries.excluded @ sparse.diags_array(is_trained) @ self._mixtures
        mapped = Queries(queries.nodes, queries.weights @ self._mixtures, known)
        candidates = self._scorer.candidates(mapped, self._catalogue, k)
        # A history of only unknown items retrieves no candidates.
        has_known_items = ((mapped.weights > 0).sum(axis=1) > 0).astype(np.float32)
        candidates = sparse.diags_array(has_known_items) @ (candidates + known)
        return sparse.csr_array(candidates @ self._mixtures.T)

    def scores(self, queries: Queries, requested: sparse.csr_array) -> np.ndarray:
        rows = row_indices(requested)
        mixtures = self._mixtures[requested.indices]
        query_and_pair = np.column_stack([rows, np.arange(requested.nnz)])
        needed = binary_matrix(query_and_pair, (queries.size, requested.nnz)) @ mixtures
        weights = queries.weights @ self._mixtures
        needed.data = self._scorer.scores(Queries(queries.nodes, weights, needed), needed)
        if not mixtures.nnz:
            return np.zeros(requested.nnz, np.float32)
        terms = mixtures.data * needed[rows[row_indices(mixtures)], mixtures.indices]
        return np.bincount(row_indices(mixtures), terms, requested.nnz).astype(np.float32)
