"""The candidates for a link, and the features on which boosted trees rerank them.

A source's candidates are the nodes on short paths from it, the most similar, and the most popular.
The columns are:

    paths       the path counts of `ranking.paths`; some also relative to the destination's degree,
                or to the source's maximum
    endpoints   the degrees of both nodes, and their dense features if there are few
    similarity  cosines between their features, also after one and two hops of propagation

Training uses folds of the training links. A fold is removed from the graph, and the candidates of
its sources are labelled by whether they are in it. So a link never leaks into its own features.
With timestamps, the folds are periods, the latest first, and all later rows are removed too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from scipy import sparse

from ...graph.pairs import isin_sorted, pair_keys
from ...graph.record import Adjacency, FeatureMatrix, Role
from ...graph.relations import to_undirected
from ...graph.scaling import l2_normalise
from ...graph.view import View
from ...ranking import paths
from ...ranking.evaluation import EvaluationQueries
from ...ranking.products import ProductScorer
from ...ranking.queries import Catalogue, Queries, binary_matrix, row_indices
from ...ranking.scorer import ConstantScorer, Scorer, query_batches, top_lists
from ...storage.artifact import Arrays
from ...tasks.base import BaseTask, Outputs
from ...tasks.link import Task as LinkTask
from ...transforms.compression import (
    MIN_NONZEROS,
    Compression,
    column_nonzeros,
    dense_columns,
    fit_compression,
    fitting_rows,
)
from ...transforms.graph_features import Neighbourhoods
from ..boosting import Examples
from .base import Featuriser, RowModel

MAX_DENSE_COLUMNS = 8
POPULAR_ITEMS = 5
# With more items than this, retrieval by similarity takes too long.
MAX_COMPARED_ITEMS = 50_000
PER_DEGREE = [paths.RESOURCE, paths.SIMILARITY, paths.WALK_3, paths.SIMILARITY_3, paths.WALK_4]
PER_MAXIMUM = [paths.COMMON, *PER_DEGREE]
FOLDS = 10
# Only the latest periods are used, because earlier ones resemble the future less.
TIMED_FOLDS = 4
# Retrieved candidates that are not links are subsampled to about this many for each link.
NEGATIVES = 15
# Each source also gets this many random destinations, so that the trees can score any pair.
RANDOM_NEGATIVES = 2
# The weight of a random negative is capped, in candidates, or a few would dominate the loss.
MAX_RANDOM_WEIGHT = 30
MAX_SOURCES = 30_000


def fit_feature_projection(view: View, width: int) -> Arrays:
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
    """Candidates and features on one graph. Paths retrieve about `count` candidates per source."""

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
            graph = Neighbourhoods(to_undirected(edges))
            x = contents.projected
            one_hop = graph.gcn_propagate(x)
            two_hops = graph.gcn_propagate(one_hop + x) + one_hop + x
            x, one_hop, two_hops = map(l2_normalise, (x, one_hop, two_hops))
            pairs = [(contents.weighted, contents.weighted), (two_hops, two_hops), (one_hop, x)]
            pairs += [(x, one_hop), (x, x), (one_hop, one_hop)]
            self._similarities = [ProductScorer([left, right.T]) for left, right in pairs]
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
    return l2_normalise(features @ sparse.diags_array(rarity))


class LinkFeaturiser(Featuriser):
    def examples(self, task: BaseTask, evaluation: View | None, seed: int) -> Iterator[Examples]:
        view = task.input.view
        contents = self._contents(view)
        rng = np.random.default_rng(seed)
        limit = self.settings.examples
        batches: list[Examples] = []
        for edges, evaluation_set in _folds(cast(LinkTask, task), seed):
            remaining = limit - sum(len(batch.rows) for batch in batches)
            if remaining < limit / FOLDS:
                break
            features = PairFeatures(edges, contents, self.settings.candidates)
            batches += _sample_pairs(features, evaluation_set, remaining, rng)
        yield _concatenate(batches)
        if evaluation:
            features = PairFeatures(view.edges, contents, self.settings.candidates)
            evaluation_set = task.evaluation_queries(Role.VALIDATION)
            yield _concatenate(_sample_pairs(features, evaluation_set, limit // 3, rng))

    def outputs(self, view: View, nodes: np.ndarray, model: RowModel) -> Outputs:
        features = PairFeatures(view.edges, self._contents(view), self.settings.candidates)
        return Outputs(torch.empty(len(nodes), 0), scorer=TreeScorer(features, model))

    def _contents(self, view: View) -> NodeContents | None:
        return NodeContents(view.features, self.arrays) if self.arrays else None


@dataclass(frozen=True, eq=False)
class TreeScorer(Scorer):
    """Scores a pair by the log-odds that it is among its source's next links."""

    features: PairFeatures
    model: RowModel

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        return self.features.candidates(queries, catalogue, k)

    def scores(self, queries: Queries, requested: sparse.csr_array) -> np.ndarray:
        if not requested.nnz:
            return np.empty(0, np.float32)
        return self.model(self.features.rows(queries, requested))[:, 0].numpy()


def _folds(task: LinkTask, seed: int) -> Iterator[tuple[Adjacency, EvaluationQueries]]:
    """Yield the graph without a fold's links, and the queries that have those as positives."""
    view = task.input.view
    training = task.roles == Role.TRAIN
    links = task.pairs[training]
    keys = pair_keys(links, ordered=False)
    if task.split.times is None:
        distinct, inverse = np.unique(keys, return_inverse=True)
        folds = (np.random.default_rng(seed).permutation(len(distinct)) % FOLDS)[inverse]
        for fold in np.unique(folds):
            held_out = folds == fold
            removed = isin_sorted(pair_keys(view.edges.pairs(), False), np.sort(keys[held_out]))
            evaluation_set = task.build_queries(links[~held_out], links[held_out], MAX_SOURCES)
            yield view.edges.keep(~removed), evaluation_set
        return
    times = task.split.times[training]
    starts = np.unique(np.quantile(times, np.arange(FOLDS) / FOLDS, method="lower"))
    for start, stop in reversed(list(pairwise([*starts, np.inf]))[-TIMED_FOLDS:]):
        future = times >= start
        held_out = future & (times < stop)
        evaluation_set = task.build_queries(links[~future], links[held_out], MAX_SOURCES)
        yield view.edges_before(start, np.unique(keys[future])), evaluation_set


def _sample_pairs(
    features: PairFeatures, evaluation_set: EvaluationQueries, count: int, rng: np.random.Generator
) -> Iterator[Examples]:
    """Yield about `count` pairs in batches, weighted by the inverse of their sampling rate."""
    items = evaluation_set.catalogue.items
    order = rng.permutation(evaluation_set.queries.size)
    for batch in query_batches(len(order)):
        queries = evaluation_set.queries.take(order[batch])
        links = evaluation_set.relevant[order[batch]]
        candidates = features.candidates(queries, evaluation_set.catalogue, 1)
        retrieved_links = links.multiply(candidates > 0)
        rate = min(1.0, NEGATIVES * links.nnz / max(candidates.nnz, 1))
        rows = np.repeat(np.arange(queries.size), RANDOM_NEGATIVES)
        drawn = np.column_stack([rows, rng.integers(items.start, items.stop, len(rows))])
        random_pairs = binary_matrix(drawn, candidates.shape) > candidates + queries.excluded
        candidates.data = (rng.random(candidates.nnz) < rate) / np.float32(rate)
        # All pairs that were not retrieved are down-weighted alike, which preserves their odds.
        scale = min(1.0, MAX_RANDOM_WEIGHT / rate * RANDOM_NEGATIVES / len(items))
        negatives = candidates + random_pairs * (scale * len(items) / RANDOM_NEGATIVES)
        positives = scale * links + (1 - scale) * retrieved_links
        weights = sparse.csr_array(negatives - negatives.multiply(links) + positives)
        weights.eliminate_zeros()
        labels = links[row_indices(weights), weights.indices].astype(np.int8)
        yield Examples(features.rows(queries, weights), labels, weights.data)
        count -= weights.nnz
        if count <= 0:
            return


def _concatenate(batches: Iterable[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*batches, strict=True)))
