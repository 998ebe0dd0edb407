"""Cold-start recommendation: each new item is represented by the trained items most like it."""

import numpy as np
from scipy import sparse

from ..graph.record import FeatureMatrix
from ..graph.scaling import l2_normalise, scaled_rows
from .matrices import as_operand, from_arrays, sparse_product
from .products import ProductScorer
from .queries import Catalogue, Queries, row_indices
from .scorer import Lists, Scorer

N_NEIGHBOURS = 10


class ItemMixer:
    """Maps new items to their nearest trained items, by the cosine similarity of the features."""

    def __init__(self, trained_features: FeatureMatrix) -> None:
        self._unit_columns = as_operand(l2_normalise(trained_features).T)
        n_items = trained_features.shape[0]
        self._catalogue = Catalogue(range(n_items), np.zeros(n_items))

    def mixtures(self, features: FeatureMatrix) -> sparse.csr_array:
        """Return (new items, trained items) weights. A row sums to 1, or is empty."""
        shape = features.shape[0], len(self._catalogue.items)
        identity = sparse.eye_array(shape[0], dtype=np.float32, format="csr")
        queries = Queries(np.arange(shape[0]), identity, sparse.csr_array(shape, dtype=np.float32))
        scorer = ProductScorer([l2_normalise(features), self._unit_columns])
        neighbours = scorer.best_items(queries, self._catalogue, N_NEIGHBOURS)
        is_found = neighbours.items >= 0
        entries = is_found.nonzero()[0], neighbours.items[is_found]
        return scaled_rows(sparse.csr_array((neighbours.scores[is_found] ** 2, entries), shape), 1)


class ItemScorer(Scorer):
    """Scores items by their own numbers: the trained items, and then the rows of `mixtures`.

    `scorer` and its `catalogue` use the node numbers of the training graph.

    Attributes:
        catalogue: The items by their own numbers. New ones are the least popular.
        is_scorable: The mask of the items that are trained or have a mixture. Only they are ranked.
    """

    def __init__(self, scorer: Scorer, catalogue: Catalogue, mixtures: sparse.csr_array) -> None:
        self._scorer = scorer
        self._trained = catalogue
        self.mixtures = mixtures
        items = catalogue.items
        identity = sparse.eye_array(len(items), dtype=np.float32, format="csr")
        self._mixtures = sparse.vstack([identity, mixtures], format="csr", dtype=np.float32)
        self._transposed = as_operand(self._mixtures.T)
        self.is_scorable = np.diff(self._mixtures.indptr) > 0
        new_items = len(items) + np.flatnonzero(self.is_scorable[len(items) :])
        self._has_new_items = len(new_items) > 0
        order = np.concatenate([catalogue.by_popularity - items.start, new_items], dtype=np.int32)
        popularity = np.pad(catalogue.popularity[items.start : items.stop], (0, mixtures.shape[0]))
        self.catalogue = Catalogue(range(len(popularity)), popularity, order)

    def with_mixtures(self, mixtures: sparse.csr_array) -> "ItemScorer":
        return ItemScorer(self._scorer, self._trained, mixtures)

    def best_items(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        if self._has_new_items:
            return super().best_items(queries, catalogue, k)
        weights, excluded = map(self._to_nodes, (queries.weights, queries.excluded))
        lists = self._scorer.best_items(Queries(queries.nodes, weights, excluded), self._trained, k)
        return lists.shifted(-self._trained.items.start)

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        """Return the scorer's candidates, and each new item whose mixture holds one of them."""
        items = self._trained.items
        known_items = queries.excluded[:, : len(items)]
        mapped_queries = self._mapped(queries, self._to_nodes(known_items))
        nodes = self._scorer.candidates(mapped_queries, self._trained, k)
        candidates = from_arrays(
            (nodes.indptr, nodes.indices - items.start, nodes.data), len(items)
        )
        return sparse_product(candidates + known_items, self._transposed)

    def scores(self, queries: Queries, pairs: sparse.csr_array) -> np.ndarray:
        mixtures = self._mixtures[pairs.indices]
        if not mixtures.nnz:
            return np.zeros(pairs.nnz, np.float32)
        lookups = sparse_product(pairs, self._mixtures).sorted_indices()
        nodes = self._to_nodes(lookups)
        lookups.data = self._scorer.scores(self._mapped(queries, nodes), nodes)
        owners = row_indices(mixtures)
        terms = mixtures.data * lookups[row_indices(pairs)[owners], mixtures.indices]
        return np.bincount(owners, terms, pairs.nnz).astype(np.float32)

    def _mapped(self, queries: Queries, excluded: sparse.csr_array) -> Queries:
        weights = self._to_nodes(sparse_product(queries.weights, self._mixtures))
        return Queries(queries.nodes, weights, excluded)

    def _to_nodes(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Renumber the columns of a matrix whose non-zeros are all at trained items."""
        indices = matrix.indices + self._trained.items.start
        return from_arrays((matrix.indptr, indices, matrix.data), len(self._trained.popularity))
