"""Recommend the item that follows another on a user's board (Ying et al. 2018).

With z of length 1, i an item that joined a board soon after q, and n an item of no account,

    loss = mean_n max(0, z_q · z_n − z_q · z_i + Δ)

over negatives that the whole step shares, plus the same over q's own hard negatives.
"""

import numpy as np
import pyarrow as pa
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from torch.nn.functional import normalize

from graphmill.graph.affinity import chunks
from graphmill.graph.record import Role
from graphmill.settings.task import Protocol, RelationSettings
from graphmill.settings.training import Training
from graphmill.settings.transform import Transform
from graphmill.storage.artifact import within
from graphmill.tasks.base import (
    BaseTask,
    LabelBatch,
    Outputs,
    TaskInput,
    label_batch_on,
    picked,
    role_names,
)
from graphmill.tasks.pairs import PairIndex, pair_names
from graphmill.tasks.ranks import METRICS, count_rivals, rank_scores
from graphmill.tasks.targets.kinds import Target
from graphmill.tasks.targets.vectors import Vectors

# A step's loss has a term for each pair and each negative, so more pairs than this are sampled.
MOST_PAIRS = 4096


class Settings(RelationSettings):
    k: PositiveInt = Field(
        default=10, description="The length of a list, for `hit_rate`, `ndcg` and the output."
    )
    shards: PositiveInt = Field(
        default=2, description="Jobs per layer when all items are embedded."
    )

    def protocol(self, labelled: bool) -> Protocol:
        return Protocol("histories", {"relation": self.relation}, (0.8, 0.1), "hit_rate")

    def transforms(self, training: Training) -> dict[str, Transform]:
        options = {"ranks": list(training.hard_ranks)}
        return (
            {"hard_negatives": Transform("precompute", "hard_negatives", options)}
            if training.hard_negatives
            else {}
        )

    def lookup(self) -> tuple[int, int]:
        return self.shards, self.k


class Task(BaseTask):
    """`pairs` are (board, item), by board and then in order of time."""

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.require_metric(METRICS, "recommendations")
        own = within(f"examples/{task_input.number}", task_input.split.arrays)
        self.pairs, self.roles, self.target = own["pairs"], own["roles"], Vectors()
        self.items = range(*self.metadata["ends"][1])
        self.seed_nodes = np.array(self.items, np.int32)
        boards, items = self.pairs[self.roles == Role.TRAIN].T
        related = [
            np.column_stack([items[:-gap], items[gap:]])[boards[:-gap] == boards[gap:]]
            for gap in range(1, task_input.training.window + 1)
        ]
        self._related = PairIndex(np.concatenate(related), len(task_input.view.visible))

    def label_batch(
        self, seed_nodes: np.ndarray, closed: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        random, training = np.random.default_rng(key), self.input.training
        related = self._related.pairs[self._related.starting_at(seed_nodes, closed)]
        related = random.choice(related, min(len(related), MOST_PAIRS), replace=False)
        pool = seed_nodes if closed else self.seed_nodes
        shared = random.choice(pool, min(training.negatives, len(pool)), replace=False)
        queries, which = np.unique(related[:, 0], return_inverse=True)
        most = training.hard_negatives
        count = min(max(epoch - 1, 0), most) if training.curriculum else most
        hard = random.choice(shared, (len(queries), count))
        if count:
            hard_negatives = self.input.transformed["hard_negatives"]["nodes"]
            drawn = hard_negatives[
                queries[:, None], random.integers(hard_negatives.shape[1], size=hard.shape)
            ]
            hard = np.where(np.isin(drawn, pool), drawn, hard)
        label_batch = label_batch_on(seed_nodes, closed, related[:, 1], queries, shared, hard)
        return label_batch._replace(rows=(*label_batch.rows, which))

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        (*rows, which), training = label_batch.rows, self.input.training
        z = normalize(outputs.vectors)
        item, query, shared, hard = (picked(z, own) for own in rows)
        floor = ((picked(query, which) * item).sum(1) - training.margin)[:, None]
        loss = (picked(query @ shared.T, which) - floor).relu().mean()
        excess = (picked((query[:, None] * hard).sum(2), which) - floor).relu()
        return loss + excess.sum(1).mean() / max(training.hard_negatives, 1)

    def history(self) -> np.ndarray:
        return self.pairs

    def _asked(self, role: Role) -> np.ndarray:
        """The positions of a role's pairs that follow another on their board."""
        return 1 + np.flatnonzero((self.roles[1:] == role) & (np.diff(self.pairs[:, 0]) == 0))

    def _rivals(self, outputs: Outputs, asked: np.ndarray) -> np.ndarray:
        """(len(asked), 3): the items above each answer, those level with it, and all that count."""
        items, (boards, chosen) = self.items, self.pairs.T
        z, places = normalize(outputs.vectors), chosen - items.start
        queries, which = np.unique(chosen[asked - 1], return_inverse=True)
        counts, firsts = np.empty((len(asked), 3), np.int64), boards.searchsorted(boards[asked])
        for part in chunks(len(queries), len(items)):
            if outputs.affinity:
                scores = outputs.affinity.rows(queries[part], items)
            else:
                scores = (picked(z, queries[part]) @ z[items.start : items.stop].T).cpu().numpy()
            own = np.flatnonzero((which >= part.start) & (which < part.stop))
            rows = which[own] - part.start
            counts[own] = count_rivals(scores, rows, places, firsts[own], asked[own])
        return counts

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        """The loss is the share of the catalogue that ranks above the answer."""
        counts = self._rivals(outputs, self._asked(Role.VALIDATION))
        above, level, all_ = counts.T
        loss = np.mean((above + level / 2) / np.maximum(all_, 1))
        finite = bool(torch.isfinite(outputs.vectors).all())
        score = rank_scores(above, level, self.input.settings.k)[self.input.metric]
        return float(loss) if finite else np.nan, score

    def test(self, outputs: Outputs) -> dict[str, float]:
        above, level, _ = self._rivals(outputs, self._asked(Role.TEST)).T
        return rank_scores(above, level, self.input.settings.k)

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        asked = np.sort(np.r_[self._asked(Role.VALIDATION), self._asked(Role.TEST)])
        above, level, _ = self._rivals(outputs, asked).T
        columns = pair_names(names, self.pairs[asked]) | {
            "split": role_names(self.roles[asked]),
            "previous": names["id"].take(self.pairs[asked - 1, 1]),
            "rank": 1 + above + level / 2,
        }
        return self.target, pa.table(columns)
