"""The table on which boosted trees rerank the candidates for a link.

Training uses folds of the training links. A fold is removed from the graph, and the candidates of
its sources are labelled by whether they are in it. So a link never leaks into its own features.
With timestamps, the folds are periods, the latest first, and all later rows are removed too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import numpy as np
import torch
from scipy import sparse

from ...graph.pairs import isin_sorted, pair_keys
from ...graph.record import Adjacency, Role
from ...graph.view import View
from ...ranking.evaluation import EvaluationQueries
from ...ranking.queries import Catalogue, Queries, binary_matrix, row_indices
from ...ranking.scorer import Scorer, query_batches
from ...storage.artifact import add_prefix
from ...tasks.base import BaseTask, Outputs
from ...tasks.link import Task as LinkTask
from ..base import State
from .base import Examples, FeatureTable, RowModel
from .pairs import NodeContents, PairFeatures, fit_node_contents

FOLDS = 10
# Only the latest periods are used, because earlier ones resemble the future less.
TIMED_FOLDS = 4
# Retrieved candidates that are not links are subsampled to about this many for each link.
NEGATIVES = 15
# Each source also gets this many random targets, so that the trees can score any pair.
RANDOM_NEGATIVES = 2
# The weight of a random negative is capped, in candidates, or a few would dominate the loss.
MAX_RANDOM_WEIGHT = 30
MAX_SOURCES = 30_000


class LinkTable(FeatureTable):
    @staticmethod
    def supports(task: BaseTask) -> bool:
        return task.makes_lists

    @staticmethod
    def fit(task: BaseTask, settings: Any) -> State:
        arrays = fit_node_contents(task.input.view, settings.projection)
        return State(add_prefix("table", arrays), {"examples": "links", "edge_features": False})

    @staticmethod
    def can_load(state: State) -> bool:
        return state.metadata["examples"] == "links"

    def examples(self, task: BaseTask, evaluation: View | None, seed: int) -> Iterator[Examples]:
        view = task.input.view
        contents = self._contents(view)
        rng = np.random.default_rng(seed)
        limit = self.settings.examples

        def sample(
            edges: Adjacency, evaluation_set: EvaluationQueries, count: int
        ) -> list[Examples]:
            features = PairFeatures(edges, contents, self.settings.candidates)
            return list(_sample_pairs(features, evaluation_set, count, rng))

        batches: list[Examples] = []
        for edges, evaluation_set in _folds(cast(LinkTask, task), seed):
            remaining = limit - sum(len(batch.rows) for batch in batches)
            if remaining < limit / FOLDS:
                break
            batches += sample(edges, evaluation_set, remaining)
        yield _concatenate(batches)
        if evaluation:
            yield _concatenate(
                sample(view.edges, task.evaluation_queries(Role.VALIDATION), limit // 3)
            )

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
        evaluation_set = task.build_queries(
            links[~future], links[future & (times < stop)], MAX_SOURCES
        )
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
        random_pairs = binary_matrix(drawn, candidates.shape) > candidates + queries.known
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


def _concatenate(batches: list[Examples]) -> Examples:
    return Examples(*map(np.concatenate, zip(*batches, strict=True)))
