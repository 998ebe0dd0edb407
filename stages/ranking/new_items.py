"""Recommending with items that a model has never seen. Each stands for known ones like it."""

import numpy as np
from scipy import sparse

from ..graph.record import Graph
from ..graph.scaling import scaled_rows
from .products import Product
from .queries import Catalogue, Queries, marked, of_nodes, rows_of
from .scorer import Scorer

STAND_INS = 10


def stand_ins(
    trained: Graph, joined: Graph, item_type: str, described: np.ndarray
) -> sparse.csr_array:
    """M (nodes of the joined graph, nodes of the trained one), whose rows sum to 1 or are empty.

    A known node stands for itself, and the joined graph lists those first. A new item that is
    `described` by a row stands for the known ones whose columns are most like its own.
    """
    places = [joined.span(name)[: len(nodes)] for name, nodes in trained.node_types.items()]
    same = np.column_stack([np.concatenate(places), np.arange(len(trained.types))])
    identity = marked(same, (len(joined.types), len(trained.types)))
    items = joined.node_types[item_type]
    first = joined.span(item_type).start
    known = len(trained.node_types[item_type])
    new = known + np.flatnonzero(described[joined.span(item_type)[known:]])
    if items.encoding.stand_in or not len(new):
        return identity

    lengths = np.sqrt((items.features * items.features).sum(axis=1)).clip(1e-12)
    unit = sparse.diags_array(1 / lengths) @ items.features
    catalogue = Catalogue(range(known), np.zeros(len(items)))
    alike = Product([unit, unit.T]).best(of_nodes(new, len(items)), catalogue, STAND_INS)
    rows, ranks = (alike.items >= 0).nonzero()
    ends = first + new[rows], trained.span(item_type).start + alike.items[rows, ranks]
    by_columns = sparse.csr_array((alike.scores[rows, ranks] ** 2, ends), identity.shape)
    return identity + scaled_rows(by_columns, 1)


class WithNewItems(Scorer):
    """A scorer with its `catalogue`, on a larger graph whose nodes are `mixtures` of its own."""

    def __init__(self, scorer: Scorer, catalogue: Catalogue, mixtures: sparse.csr_array) -> None:
        self._scorer = scorer
        self._catalogue = catalogue
        self._mixtures = mixtures

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        """The scorer's own, and each new item that stands for any of those."""
        start = catalogue.items.start
        is_known = np.zeros(queries.known.shape[1], np.float32)
        is_known[start : start + len(self._catalogue.items)] = 1
        known = queries.known @ sparse.diags_array(is_known) @ self._mixtures
        asked = Queries(queries.nodes, queries.weights @ self._mixtures, known)
        found = self._scorer.candidates(asked, self._catalogue, k)
        # A history of nothing but unknown items gives no ground for any.
        is_grounded = ((asked.weights > 0).sum(axis=1) > 0).astype(np.float32)
        return sparse.csr_array(
            sparse.diags_array(is_grounded) @ (found + known) @ self._mixtures.T
        )

    def scores(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        rows = rows_of(asked)
        mixtures = self._mixtures[asked.indices]
        of_query = sparse.csr_array(
            (np.ones(asked.nnz, np.float32), np.arange(asked.nnz), asked.indptr),
            (queries.size, asked.nnz),
        )
        needed = of_query @ mixtures
        weights = queries.weights @ self._mixtures
        needed.data = self._scorer.scores(Queries(queries.nodes, weights, needed), needed)
        if not mixtures.nnz:
            return np.zeros(asked.nnz, np.float32)
        terms = mixtures.data * needed[rows[rows_of(mixtures)], mixtures.indices]
        return np.bincount(rows_of(mixtures), terms, asked.nnz).astype(np.float32)
