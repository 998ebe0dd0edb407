"""Candidate retrieval and features for link prediction by boosted trees.

    paths       the path counts of `ranking.paths`; some also relative to the target's degree, or to
                the source's maximum
    endpoints   the degrees of both nodes, and their dense features if there are few
    similarity  cosines between their features, also after one and two hops of propagation

A source's candidates are the nodes on short paths from it, the most similar, and the most popular.
"""

import numpy as np
from scipy import sparse

from ...graph.record import Adjacency, FeatureMatrix
from ...graph.relations import undirected
from ...graph.view import View
from ...ranking import paths
from ...ranking.products import Product
from ...ranking.queries import Catalogue, Queries, row_indices
from ...ranking.scorer import ConstantScorer, top_lists
from ...storage.artifact import Arrays
from ...transforms.compression import (
    MIN_NONZEROS,
    Compression,
    column_nonzeros,
    dense_columns,
    fit_compression,
    fitting_rows,
)
from ...transforms.neighbourhoods import Neighbourhoods

MAX_DENSE_COLUMNS = 8
POPULAR_ITEMS = 5
# With more items than this, retrieval by similarity takes too long.
MAX_COMPARED_ITEMS = 50_000
PER_DEGREE = [paths.RESOURCE, paths.SIMILARITY, paths.WALK_3, paths.SIMILARITY_3, paths.WALK_4]
PER_MAXIMUM = [paths.COMMON, *PER_DEGREE]


def fit_node_contents(view: View, width: int) -> Arrays:
    """Learn the arrays of `NodeContents`. There are none if no feature is informative."""
    rows = fitting_rows(view)
    counts = column_nonzeros(rows)
    ranges = rows.max(axis=0) - rows.min(axis=0)
    varies = (ranges if isinstance(ranges, np.ndarray) else ranges.toarray()) > 0
    usable = (counts >= MIN_NONZEROS) & varies
    if view.structural or not usable.any():
        return {}
    # As in TF-IDF, a shared feature counts more if it is rare.
    rarity = usable * np.log(1 + rows.shape[0] / np.maximum(counts, 1))
    arrays = {"rarity": rarity.astype(np.float32)}
    weighted = View(view.edges, _idf_weighted(view.features, arrays["rarity"]), view.visible)
    dense = np.flatnonzero(usable & (counts > 0.9 * rows.shape[0]))
    arrays["numbers"] = dense if len(dense) <= MAX_DENSE_COLUMNS else dense[:0]
    return arrays | fit_compression(weighted, width)._asdict()


class NodeContents:
    """The nodes' features in the forms that `PairFeatures` reads, which all folds share."""

    def __init__(self, features: FeatureMatrix, arrays: Arrays) -> None:
        self.weighted = _idf_weighted(features, arrays["rarity"])
        projected = Compression(arrays["kept"], arrays["basis"])(self.weighted)
        self.projected = projected - projected.mean(axis=0)
        self.dense = dense_columns(features, arrays["numbers"])


class PairFeatures:
    """Candidates and features on one graph. Paths retrieve about `count` targets per source."""

    def __init__(self, edges: Adjacency, contents: NodeContents | None, count: int) -> None:
        self._count = count
        self._paths = paths.Paths(edges)
        self._degrees = self._paths.degrees.astype(np.float32)
        node_columns = [self._degrees[:, None]]
        if edges.directed:
            node_columns.append(np.diff(edges.indptr)[:, None])
        self._similarities = []
        if contents:
            node_columns.append(contents.dense)
            graph = Neighbourhoods(undirected(edges))
            x = contents.projected
            one_hop = graph.symmetric(x)
            two_hops = graph.symmetric(one_hop + x) + one_hop + x
            x, one_hop, two_hops = map(_unit_rows, (x, one_hop, two_hops))
            pairs = [(contents.weighted, contents.weighted), (two_hops, two_hops), (one_hop, x)]
            pairs += [(x, one_hop), (x, x), (one_hop, one_hop)]
            self._similarities = [Product([left, right.T]) for left, right in pairs]
        self._node_columns = np.hstack(node_columns, dtype=np.float32)

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        nodes = len(self._degrees)
        count = max(self._count, k)
        retrieved = self._paths.candidates(queries, catalogue, count)
        retrieved += top_lists(ConstantScorer(), queries, catalogue, POPULAR_ITEMS).as_matrix(nodes)
        if len(catalogue.items) <= MAX_COMPARED_ITEMS:
            for similarity in self._similarities[1:3]:
                retrieved += similarity.best(queries, catalogue, 1 + count // 3).as_matrix(nodes)
        return retrieved

    def rows(self, queries: Queries, selected: sparse.csr_array) -> np.ndarray:
        """Compute a float32 row for each non-zero of the (queries, n) matrix `selected`."""
        sums, maxima = self._paths.columns(queries.nodes, selected)
        rows = row_indices(selected)
        u = self._node_columns[queries.nodes[rows]]
        v = self._node_columns[selected.indices]
        common = sums[:, [paths.COMMON]]
        columns = [
            sums,
            common / (u[:, :1] + v[:, :1] - common).clip(1),
            common / np.minimum(u[:, :1], v[:, :1]).clip(1),
            sums[:, PER_DEGREE] / v[:, :1].clip(1),
            sums[:, PER_MAXIMUM] / maxima[:, PER_MAXIMUM].clip(1e-12)[rows],
            u,
            v,
            v - u,
            *(similarity.scores(queries, selected)[:, None] for similarity in self._similarities),
        ]
        return np.hstack(columns, dtype=np.float32)


def _idf_weighted(features: FeatureMatrix, rarity: np.ndarray) -> FeatureMatrix:
    return _unit_rows(features @ sparse.diags_array(rarity))


def _unit_rows(rows: FeatureMatrix) -> FeatureMatrix:
    lengths = np.sqrt((rows * rows).sum(axis=1))
    return sparse.diags_array(1 / np.maximum(lengths, np.float32(1e-12))) @ rows
