"""A row of numbers for a pair of nodes, from which trees can tell whether it will be linked.

    paths     the columns of `ranking.paths`, some also against the degrees and the source's best
    ends      the degrees of both, and their few columns that are numbers
    likeness  the cosines between their features, and between those over one and two hops

The candidates for a source are those that short paths lead to, those most like it, and a few of the
most popular.
"""

import numpy as np
from scipy import sparse

from ..graph.record import Adjacency, FeatureMatrix
from ..graph.relations import undirected
from ..graph.view import View
from ..ranking import paths
from ..ranking.products import Product
from ..ranking.queries import Catalogue, Queries, rows_of
from ..ranking.scorer import Indifferent, top_lists
from ..storage.artifact import Arrays
from ..transforms.compression import (
    FEWEST_ROWS,
    Compression,
    dense_columns,
    filled_rows,
    fit_compression,
    fitting_rows,
)
from ..transforms.neighbourhoods import Neighbourhoods

MOST_NUMBERS = 8
POPULAR = 5
# With more items than this, comparing a source with all of them takes too long.
MOST_COMPARED = 50_000
AGAINST_DEGREE = [paths.RESOURCE, paths.CLOSE, paths.WALK_3, paths.ALIKE_3, paths.WALK_4]
AGAINST_PEAK = [
    paths.COMMON,
    paths.RESOURCE,
    paths.CLOSE,
    paths.WALK_3,
    paths.ALIKE_3,
    paths.WALK_4,
]


def fit_link_table(view: View, width: int) -> Arrays:
    """What a `LinkTable` must remember of the features. It is empty if they describe nothing."""
    rows = fitting_rows(view)
    filled = filled_rows(rows)
    usable = (filled >= FEWEST_ROWS) & _varies(rows)
    if view.structural or not usable.any():
        return {}
    # As in TF-IDF, a rare feature says more of two nodes that share it.
    rarity = usable * np.log(1 + rows.shape[0] / np.maximum(filled, 1))
    arrays = {"rarity": rarity.astype(np.float32)}
    weighted = View(view.edges, _weighted(view.features, arrays["rarity"]), view.visible)
    numbers = np.flatnonzero(usable & (filled > 0.9 * rows.shape[0]))
    arrays["numbers"] = numbers if len(numbers) <= MOST_NUMBERS else numbers[:0]
    return arrays | fit_compression(weighted, width)._asdict()


class Contents:
    """The nodes' features, as a `LinkTable` reads them whatever the edges."""

    def __init__(self, features: FeatureMatrix, arrays: Arrays) -> None:
        self.exact = _weighted(features, arrays["rarity"])
        projected = Compression(arrays["kept"], arrays["basis"])(self.exact)
        self.projected = projected - projected.mean(axis=0)
        self.numbers = dense_columns(features, arrays["numbers"])


class LinkTable:
    """Of one graph. `count` is about how many candidates a source gets by its paths."""

    def __init__(self, edges: Adjacency, contents: Contents | None, count: int) -> None:
        self._count = count
        self._paths = paths.Paths(edges)
        self._degrees = self._paths.degrees.astype(np.float32)
        ends = [self._degrees[:, None]]
        if edges.directed:
            ends.append(np.diff(edges.indptr)[:, None])
        self._likenesses = []
        if contents:
            ends.append(contents.numbers)
            graph = Neighbourhoods(undirected(edges))
            near = graph.symmetric(contents.projected)
            far = graph.symmetric(near + contents.projected)
            own, around, wide = map(
                _unit, (contents.projected, near, far + near + contents.projected)
            )
            pairs = [(contents.exact, contents.exact), (wide, wide), (around, own), (own, around)]
            pairs += [(own, own), (around, around)]
            self._likenesses = [Product([left, right.T]) for left, right in pairs]
        self._ends = np.hstack(ends, dtype=np.float32)

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        nodes = len(self._degrees)
        count = max(self._count, k)
        found = self._paths.candidates(queries, catalogue, count)
        found += top_lists(Indifferent(), queries, catalogue, POPULAR).as_matrix(nodes)
        if len(catalogue.items) <= MOST_COMPARED:
            for likeness in self._likenesses[1:3]:
                found += likeness.best(queries, catalogue, 1 + count // 3).as_matrix(nodes)
        return found

    def rows(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        """(m, columns) float32, for the entries of the (q, n) matrix."""
        sums, peaks = self._paths.columns(queries.nodes, asked)
        rows = rows_of(asked)
        u = self._ends[queries.nodes[rows]]
        v = self._ends[asked.indices]
        common = sums[:, [paths.COMMON]]
        columns = [
            sums,
            common / (u[:, :1] + v[:, :1] - common).clip(1),
            common / np.minimum(u[:, :1], v[:, :1]).clip(1),
            sums[:, AGAINST_DEGREE] / v[:, :1].clip(1),
            sums[:, AGAINST_PEAK] / peaks[:, AGAINST_PEAK].clip(1e-12)[rows],
            u,
            v,
            v - u,
            *(likeness.scores(queries, asked)[:, None] for likeness in self._likenesses),
        ]
        return np.hstack(columns, dtype=np.float32)


def _varies(rows: FeatureMatrix) -> np.ndarray:
    spans = rows.max(axis=0) - rows.min(axis=0)
    return (spans if isinstance(spans, np.ndarray) else spans.toarray()) > 0


def _weighted(features: FeatureMatrix, rarity: np.ndarray) -> FeatureMatrix:
    return _unit(features @ sparse.diags_array(rarity))


def _unit(rows: FeatureMatrix) -> FeatureMatrix:
    lengths = np.sqrt((rows * rows).sum(axis=1))
    return sparse.diags_array(1 / np.maximum(lengths, np.float32(1e-12))) @ rows
