"""Recommend the item that a user takes after another (Ying et al. 2018).

With z of length 1, i an item that a user took soon after q, and n a negative,

    loss = mean_n max(0, z_q · z_n − z_q · z_i + Δ)

over negatives that the whole step shares, plus the same over q's own hard negatives.
"""

from typing import cast

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..graph.record import Role
from ..ops.gather import gather_rows
from ..ranking.nearest import Nearest
from ..ranking.products import Product
from ..ranking.queries import chunks, of_nodes
from .base import LabelBatch, Outputs, TaskInput, label_batch_on
from .histories import HistoryTask
from .pairs import PairIndex, pair_names
from .predictions import role_names
from .ranks import METRICS, count_ranks, rank_scores
from .splits.histories import first_times, next_items
from .targets.kinds import Target

# A step's loss has a term for each pair and each negative, so more pairs than this are sampled.
MOST_PAIRS = 4096


class NextItem(HistoryTask):
    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.require_metric(METRICS, "recommendations")
        self._first_times = np.flatnonzero(first_times(self.pairs))
        self._next_items = next_items(self.pairs)
        users, items = self.pairs[self.roles == Role.TRAIN].T
        related = np.concatenate(
            [
                np.column_stack([items[:-gap], items[gap:]])[users[:-gap] == users[gap:]]
                for gap in range(1, task_input.training.window + 1)
            ]
        )
        related = related[related[:, 0] != related[:, 1]]
        self._related = PairIndex(related, len(task_input.view.visible))

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        random = np.random.default_rng(key)
        training = self.input.training
        related = self._related.pairs[self._related.starting_at(seed_nodes, fixed_batch)]
        related = random.choice(related, min(len(related), MOST_PAIRS), replace=False)
        pool = seed_nodes if fixed_batch else self.seed_nodes
        shared = random.choice(pool, min(training.negatives, len(pool)), replace=False)
        queries, which = np.unique(related[:, 0], return_inverse=True)
        most = training.hard_negatives
        count = min(max(epoch - 1, 0), most) if training.curriculum else most
        hard = random.choice(shared, (len(queries), count))
        if count:
            transformed = self.input.view.outputs_of(self.input.settings.transforms(training))
            candidates = transformed["hard_negatives"]["nodes"]
            columns = random.integers(candidates.shape[1], size=hard.shape)
            drawn = candidates[queries[:, None], columns]
            hard = np.where(np.isin(drawn, pool), drawn, hard)
        label_batch = label_batch_on(seed_nodes, fixed_batch, related[:, 1], queries, shared, hard)
        return label_batch._replace(positions=(*label_batch.positions, which))

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        training = self.input.training
        *positions, which = label_batch.positions
        z = normalize(outputs.vectors)
        item, query, shared, hard = (gather_rows(z, rows) for rows in positions)
        floor = ((gather_rows(query, which) * item).sum(1) - training.margin)[:, None]
        loss = (gather_rows(query @ shared.T, which) - floor).relu().mean()
        excess = (gather_rows((query[:, None] * hard).sum(2), which) - floor).relu()
        return loss + excess.sum(1).mean() / max(training.hard_negatives, 1)

    def served(self, vectors: Tensor) -> Tensor:
        return super().served(normalize(vectors))

    def _asked(self, role: Role) -> np.ndarray:
        """The positions of a role's pairs whose item is to be guessed from the one before."""
        return np.flatnonzero(self._next_items & (self.roles == role))

    def _ranks(self, outputs: Outputs, asked: np.ndarray) -> np.ndarray:
        """(len(asked), 3): the items above each answer, those level with it, and all that count."""
        items = self.items
        scorer = cast(Product, outputs.scorer) or Nearest(normalize(outputs.vectors).cpu().numpy())
        queries, which = np.unique(self.pairs[asked - 1, 1], return_inverse=True)
        users, taken = self.pairs[self._first_times].T
        taken = taken - items.start
        answers = self._first_times.searchsorted(asked)
        firsts = users.searchsorted(users[answers])
        counts = np.empty((len(asked), 3), np.int64)
        for part in chunks(len(queries), len(items)):
            scores = scorer.rows(of_nodes(queries[part], len(outputs.vectors)), items)
            chosen = np.flatnonzero((which >= part.start) & (which < part.stop))
            rows = which[chosen] - part.start
            counts[chosen] = count_ranks(scores, rows, taken, firsts[chosen], answers[chosen])
        return counts

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """The loss is the share of the catalogue that ranks above the answer."""
        above, level, ranked = self._ranks(outputs, self._asked(Role.VALIDATION)).T
        loss = np.mean((above + level / 2) / np.maximum(ranked, 1))
        finite = bool(torch.isfinite(outputs.vectors).all())
        score = rank_scores(above, level, self.input.settings.k)[self.input.metric]
        return float(loss) if finite else np.nan, score

    def test(self, outputs: Outputs) -> dict[str, float]:
        above, level, _ = self._ranks(outputs, self._asked(Role.TEST)).T
        return rank_scores(above, level, self.input.settings.k)

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        asked = np.sort(np.r_[self._asked(Role.VALIDATION), self._asked(Role.TEST)])
        above, level, _ = self._ranks(outputs, asked).T
        columns = pair_names(names, self.pairs[asked]) | {
            "split": role_names(self.roles[asked]),
            "previous": names["id"].take(self.pairs[asked - 1, 1]),
            "rank": 1 + above + level / 2,
        }
        return self.target, pa.table(columns)
