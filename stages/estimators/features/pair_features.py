"""The candidates for a link, and the features on which boosted trees rerank them.

A source's candidates are the nodes on short paths from it, the most similar, and the most popular.
The columns are:

    paths       the path counts of `ranking.paths`; some also relative to the target's degree,
                or to the source's maximum
    endpoints   the degrees of both nodes, and a few of their dense features
    similarity  cosines between their features, also after one and two hops of propagation
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Self, cast

import numpy as np
from scipy import sparse

from ...graph.record import Adjacency, FeatureMatrix
from ...graph.relations import to_undirected
from ...graph.scaling import l2_normalise
from ...graph.subgraphs import row_ranges
from ...ranking import paths
from ...ranking.extension import Extension
from ...ranking.matrices import from_arrays
from ...ranking.products import ExtendedProduct, ProductScorer
from ...ranking.queries import Catalogue, Queries, row_indices
from ...ranking.scorer import Lists, Scorer, most_popular
from ...storage.artifact import Arrays
from ...transforms.compression import (
    Compression,
    dense_columns,
)
from ...transforms.graph_features import Neighbourhoods

N_POPULAR = 5
# With more items than this, retrieval by similarity takes too long.
MAX_COMPARED_ITEMS = 50_000
# The path features that are also divided by the target's degree, and by the source's maximum.
BY_DEGREE = [paths.RESOURCE, paths.SIMILARITY, paths.WALK_3, paths.SIMILARITY_3, paths.WALK_4]
BY_MAXIMUM = [paths.COMMON, *BY_DEGREE]


class NodeContents:
    """The nodes' features in the forms that `PairFeatures` reads, which all folds share.

    `centre` is subtracted from the projections. By default it is their mean.
    """

    def __init__(
        self, features: FeatureMatrix, arrays: Arrays, centre: np.ndarray | None = None
    ) -> None:
        self.arrays = arrays
        self.weighted = idf_weighted(features, arrays["rarity"])
        projected = Compression(arrays["kept"], arrays["basis"])(self.weighted)
        self.centre = projected.mean(axis=0) if centre is None else centre
        self.projected = projected - self.centre
        self.dense = dense_columns(features, arrays["numbers"])


class PairFeatures:
    """Candidates and features on one graph. Paths retrieve about `n_candidates` per source."""

    def __init__(self, edges: Adjacency, contents: NodeContents | None, n_candidates: int) -> None:
        self._n_candidates = n_candidates
        self._contents = contents
        self._paths = paths.Paths(edges)
        in_degrees = np.diff(edges.indptr) if edges.directed else None
        dense = contents.dense if contents else None
        self._node_columns = _node_columns(self._paths.degrees, in_degrees, dense)
        self._take_columns: Callable[[np.ndarray], np.ndarray] = self._node_columns.__getitem__
        self._similarities: list[Scorer] = []
        if contents:
            graph = Neighbourhoods(to_undirected(edges))
            x = contents.projected
            self._weighted_degrees = graph.edges.weighted_degrees
            self._one_hop = one_hop = graph.gcn_propagate(x)
            two_hops = graph.gcn_propagate(one_hop + x) + one_hop + x
            pairs = _compared_rows(contents.weighted, x, one_hop, two_hops)
            self._similarities = [ProductScorer([left, right.T]) for left, right in pairs]

    def extended(self, extension: Extension) -> Self:
        """Return the features that also take a request's nodes. Stored nodes keep their own."""
        features = copy(self)
        features._paths = self._paths.extended(extension)
        edges, nodes = extension.edges, extension.nodes
        dense = None
        if self._contents:
            contents = NodeContents(
                extension.features, self._contents.arrays, self._contents.centre
            )
            dense = contents.dense[nodes]
            hops = self._propagate(extension, contents.projected)
            pairs = _compared_rows(contents.weighted[nodes], contents.projected[nodes], *hops)
            features._similarities = [
                ExtendedProduct(cast(ProductScorer, stored), extension, left, right)
                for stored, (left, right) in zip(self._similarities, pairs, strict=True)
            ]
        in_degrees = np.diff(edges.indptr)[nodes] if edges.directed else None
        columns = _node_columns(np.diff(extension.rows.indptr), in_degrees, dense)
        features._take_columns = partial(extension.take, self._node_columns, columns)
        return features

    def _propagate(self, extension: Extension, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the one-hop and two-hop rows of a request's nodes, from their subgraph's `x`."""
        edges, nodes = to_undirected(extension.edges), extension.nodes
        stored = np.flatnonzero(extension.numbers < extension.n_stored)
        degrees = edges.weighted_degrees.copy()
        degrees[stored] = self._weighted_degrees[extension.numbers[stored]]
        owners, selection = row_ranges(edges.indptr, nodes)
        neighbours = edges.indices[selection]
        weights = 1 if edges.weights is None else edges.weights[selection]
        # A stored neighbour's degree lacks the new edge, and may even be 0.
        products = edges.weighted_degrees[nodes][owners] * np.maximum(degrees[neighbours], weights)
        values = (weights / np.sqrt(products.clip(1e-24))).astype(np.float32)
        indptr = owners.searchsorted(np.arange(len(nodes) + 1))
        operator = from_arrays((indptr, neighbours, values), len(x))
        one_hop = operator @ x
        states = x.copy()
        states[stored] += self._one_hop[extension.numbers[stored]]
        states[nodes[: extension.n_new]] += one_hop[: extension.n_new]
        return one_hop, operator @ states + one_hop + x[nodes]

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        n_candidates = max(self._n_candidates, k)
        lists = [most_popular(queries, catalogue, N_POPULAR)]
        if len(catalogue.items) <= MAX_COMPARED_ITEMS:
            similarities = self._similarities[1:3]
            lists += [s.best_items(queries, catalogue, 1 + n_candidates // 3) for s in similarities]
        others = Lists(*map(np.hstack, zip(*lists, strict=True))).as_matrix(
            queries.excluded.shape[1]
        )
        return self._paths.candidates(queries, catalogue, n_candidates) + others

    def rows(self, queries: Queries, pairs: sparse.csr_array) -> np.ndarray:
        """Compute a float32 row for each non-zero of the (queries, n) matrix `pairs`."""
        sums, maxima = self._paths.columns(queries.nodes, pairs)
        rows = row_indices(pairs)
        u = self._take_columns(queries.nodes)[rows]
        v = self._take_columns(pairs.indices)
        # Column 0 of u and v is the degree, so the ratios are the Jaccard and overlap indices.
        common = sums[:, [paths.COMMON]]
        columns = [
            sums,
            common / (u[:, :1] + v[:, :1] - common).clip(1),
            common / np.minimum(u[:, :1], v[:, :1]).clip(1),
            sums[:, BY_DEGREE] / v[:, :1].clip(1),
            sums[:, BY_MAXIMUM] / maxima[:, BY_MAXIMUM].clip(1e-12)[rows],
            u,
            v,
            v - u,
            *(similarity.scores(queries, pairs)[:, None] for similarity in self._similarities),
        ]
        return np.hstack(columns, dtype=np.float32)


def _node_columns(*columns: np.ndarray | None) -> np.ndarray:
    return np.column_stack([x for x in columns if x is not None]).astype(np.float32)


def _compared_rows(
    weighted: FeatureMatrix, x: np.ndarray, one_hop: np.ndarray, two_hops: np.ndarray
) -> list[tuple[FeatureMatrix, FeatureMatrix]]:
    """Return the unit rows of the source and of the target, for each similarity column."""
    x, one_hop, two_hops = map(l2_normalise, (x, one_hop, two_hops))
    pairs = [(weighted, weighted), (two_hops, two_hops), (one_hop, x)]
    return [*pairs, (x, one_hop), (x, x), (one_hop, one_hop)]


def idf_weighted(features: FeatureMatrix, rarity: np.ndarray) -> FeatureMatrix:
    if isinstance(features, np.ndarray):
        return l2_normalise(features * rarity)
    values = features.data * rarity[features.indices]
    return l2_normalise(from_arrays((features.indptr, features.indices, values), len(rarity)))
