"""Recommendation from a user's latest item: the task `recommend` with `query: latest`."""

from typing import cast

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..graph.record import Role
from ..ops.backend import gather_rows
from ..ranking.products import EmbeddingScorer, ProductScorer
from ..ranking.queries import chunks, node_queries
from .base import LabelBatch, Outputs, TaskInput, indexed_batch, role_names
from .histories import HistoryTask
from .metrics import RANK_METRICS, count_ranks, ranking_metrics
from .objectives.kinds import Objective
from .pairs import PairIndex, pair_names
from .splits.histories import is_first_interaction, is_next_item

# A training step samples this many pairs, because its loss has a term per pair and negative.
MAX_PAIRS = 4096


class NextItem(HistoryTask):
    """Recommends the item that follows a user's latest one (Ying et al. 2018).

    With unit embeddings z, an item i that a user took soon after item q, and negatives n,

        loss = mean_n max(0, z_q · z_n − z_q · z_i + margin)

    over the negatives that the whole step shares, plus the same over the hard negatives of q.
    """

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.require_metric(RANK_METRICS, "recommendations")
        self._first_rows = np.flatnonzero(is_first_interaction(self.pairs))
        self._is_next_item = is_next_item(self.pairs)
        users, items = self.pairs[self.roles == Role.TRAIN].T
        by_gap = [
            np.column_stack([items[:-gap], items[gap:]])[users[:-gap] == users[gap:]]
            for gap in range(1, task_input.training.window + 1)
        ]
        pairs = np.concatenate(by_gap)
        self._related = PairIndex(pairs[pairs[:, 0] != pairs[:, 1]], self.n_nodes)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        random = np.random.default_rng(key)
        training = self.input.training
        pairs = self._related.pairs[self._related.starting_at(seed_nodes, fixed_batch)]
        pairs = random.choice(pairs, min(len(pairs), MAX_PAIRS), replace=False)
        pool = seed_nodes if fixed_batch else self.seed_nodes
        negatives = random.choice(pool, min(training.negatives, len(pool)), replace=False)
        queries, query_index = np.unique(pairs[:, 0], return_inverse=True)
        limit = training.hard_negatives
        n_hard = min(max(epoch - 1, 0), limit) if training.curriculum else limit
        hard_items = random.choice(negatives, (len(queries), n_hard))
        if n_hard:
            transformed = self.input.view.outputs_of(self.input.settings.transforms(training))
            candidates = transformed["hard_negatives"]["nodes"]
            columns = random.integers(candidates.shape[1], size=hard_items.shape)
            drawn_items = candidates[queries[:, None], columns]
            hard_items = np.where(np.isin(drawn_items, pool), drawn_items, hard_items)
        batch = indexed_batch(seed_nodes, fixed_batch, pairs[:, 1], queries, negatives, hard_items)
        return batch._replace(positions=(*batch.positions, query_index))

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        training = self.input.training
        *positions, query_index = label_batch.positions
        z = normalize(outputs.vectors)
        item, query, negatives, hard_items = (gather_rows(z, rows) for rows in positions)
        floor = ((gather_rows(query, query_index) * item).sum(1) - training.margin)[:, None]
        loss = (gather_rows(query @ negatives.T, query_index) - floor).relu().mean()
        excess = (gather_rows((query[:, None] * hard_items).sum(2), query_index) - floor).relu()
        return loss + excess.sum(1).mean() / max(training.hard_negatives, 1)

    def serving_vectors(self, vectors: Tensor) -> Tensor:
        return super().serving_vectors(normalize(vectors))

    def _evaluated_rows(self, role: Role) -> np.ndarray:
        """Return the indices of a role's pairs whose item is predicted from the previous one."""
        return np.flatnonzero(self._is_next_item & (self.roles == role))

    def _ranks(self, outputs: Outputs, evaluated_rows: np.ndarray) -> np.ndarray:
        """Rank each true item in the whole catalogue. Return the counts of `count_ranks`."""
        items = self.items
        scorer = cast(ProductScorer, outputs.scorer) or EmbeddingScorer(
            normalize(outputs.vectors).cpu().numpy()
        )
        queries, inverse = np.unique(self.pairs[evaluated_rows - 1, 1], return_inverse=True)
        users, seen_items = self.pairs[self._first_rows].T
        seen_items = seen_items - items.start
        stops = self._first_rows.searchsorted(evaluated_rows)
        starts = users.searchsorted(users[stops])
        counts = np.empty((len(evaluated_rows), 3), np.int64)
        for chunk in chunks(len(queries), len(items)):
            scores = scorer.rows(node_queries(queries[chunk], len(outputs.vectors)), items)
            subset = np.flatnonzero((inverse >= chunk.start) & (inverse < chunk.stop))
            rows = inverse[subset] - chunk.start
            counts[subset] = count_ranks(scores, rows, seen_items, starts[subset], stops[subset])
        return counts

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """Return the mean fraction of items above the true one as the loss, and the metric."""
        rows = self._evaluated_rows(Role.VALIDATION)
        n_higher, n_tied, n_candidates = self._ranks(outputs, rows).T
        loss = np.mean((n_higher + n_tied / 2) / np.maximum(n_candidates, 1))
        is_finite = bool(torch.isfinite(outputs.vectors).all())
        metric_value = ranking_metrics(n_higher, n_tied, self.input.settings.k)[self.input.metric]
        return float(loss) if is_finite else np.nan, metric_value

    def test(self, outputs: Outputs) -> dict[str, float]:
        n_higher, n_tied, _ = self._ranks(outputs, self._evaluated_rows(Role.TEST)).T
        return ranking_metrics(n_higher, n_tied, self.input.settings.k)

    def predictions(self, outputs: Outputs, ids: pa.Table) -> tuple[Objective, pa.Table]:
        evaluated_rows = np.flatnonzero(self._is_next_item & (self.roles > Role.TRAIN))
        n_higher, n_tied, _ = self._ranks(outputs, evaluated_rows).T
        columns = pair_names(ids, self.pairs[evaluated_rows]) | {
            "split": role_names(self.roles[evaluated_rows]),
            "previous": ids["id"].take(self.pairs[evaluated_rows - 1, 1]),
            "rank": 1 + n_higher + n_tied / 2,
        }
        return self.objective, pa.table(columns)
