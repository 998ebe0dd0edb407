"""Cold-start recommendation: each new item is represented by the known items most like it."""

import numpy as np
from scipy import sparse

from ..graph.record import Graph
from ..graph.scaling import l2_normalise, scaled_rows
from .products import ProductScorer
from .queries import Catalogue, Queries, binary_matrix, node_queries, row_indices
from .scorer import Scorer

N_NEIGHBOURS = 10


def item_mixtures(
    old_graph: Graph, new_graph: Graph, item_type: str, has_features: np.ndarray
) -> sparse.csr_array:
    """Return M (joined nodes, trained nodes): each node as a weighted mean of trained nodes.

    A trained node maps to itself, and comes first in its type. A new item that `has_features` maps
    to its nearest trained items by cosine similarity. Any other node's row is empty.
    """
    indices = [new_graph.span(name)[: len(nodes)] for name, nodes in old_graph.node_types.items()]
    same_nodes = np.column_stack([np.concatenate(indices), np.arange(len(old_graph.types))])
    identity = binary_matrix(same_nodes, (len(new_graph.types), len(old_graph.types)))
    items = new_graph.node_types[item_type]
    first = new_graph.span(item_type).start
    n_old = len(old_graph.node_types[item_type])
    new_ids = n_old + np.flatnonzero(has_features[new_graph.span(item_type)[n_old:]])
    if items.encoding.stand_in or not len(new_ids):
        return identity

    unit_rows = l2_normalise(items.features)
    catalogue = Catalogue(range(n_old), np.zeros(len(items)))
    neighbours = ProductScorer([unit_rows, unit_rows.T]).best_items(
        node_queries(new_ids, len(items)), catalogue, N_NEIGHBOURS
    )
    rows, ranks = (neighbours.items >= 0).nonzero()
    ends = first + new_ids[rows], old_graph.span(item_type).start + neighbours.items[rows, ranks]
    by_features = sparse.csr_array((neighbours.scores[rows, ranks] ** 2, ends), identity.shape)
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
        known_items = queries.excluded @ sparse.diags_array(is_trained) @ self._mixtures
        mapped_queries = Queries(queries.nodes, queries.weights @ self._mixtures, known_items)
        candidates = self._scorer.candidates(mapped_queries, self._catalogue, k)
        # A history of only unknown items retrieves no candidates.
        has_known_items = ((mapped_queries.weights > 0).sum(axis=1) > 0).astype(np.float32)
        candidates = sparse.diags_array(has_known_items) @ (candidates + known_items)
        return sparse.csr_array(candidates @ self._mixtures.T)

    def scores(self, queries: Queries, pairs: sparse.csr_array) -> np.ndarray:
        rows = row_indices(pairs)
        mixtures = self._mixtures[pairs.indices]
        query_and_pair = np.column_stack([rows, np.arange(pairs.nnz)])
        lookups = binary_matrix(query_and_pair, (queries.size, pairs.nnz)) @ mixtures
        weights = queries.weights @ self._mixtures
        lookups.data = self._scorer.scores(Queries(queries.nodes, weights, lookups), lookups)
        if not mixtures.nnz:
            return np.zeros(pairs.nnz, np.float32)
        terms = mixtures.data * lookups[rows[row_indices(mixtures)], mixtures.indices]
        return np.bincount(row_indices(mixtures), terms, pairs.nnz).astype(np.float32)
