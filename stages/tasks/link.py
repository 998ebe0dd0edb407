"""Predict which pairs of nodes are linked.

Each training edge is set against pairs drawn uniformly, less those that are training edges.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from graphmill.graph.pairs import among, keys_of, unordered
from graphmill.nn.network import Pairing
from graphmill.settings.task import Protocol, RelationSettings
from graphmill.tasks.base import LabelBatch, Outputs, TaskInput, label_batch_on
from graphmill.tasks.pairs import PairTask
from graphmill.tasks.targets.kinds import Target
from graphmill.tasks.targets.links import Links


class Settings(RelationSettings):
    k: PositiveInt = Field(
        default=20, description="`hits` is the share of links that score above the k-th non-link."
    )

    def protocol(self, labelled: bool) -> Protocol:
        return Protocol("links", {"relation": self.relation}, (0.85, 0.05), "roc_auc")


class Task(PairTask):
    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.target, self.pairing = (
            Links(task_input.settings.k),
            Pairing(None, self.metadata["symmetric"]),
        )
        self.require_metric(self.target.metrics, "links")

    @cached_property
    def _linked(self) -> np.ndarray:
        return keys_of(self.input.view.edges)

    def label_batch(
        self, seed_nodes: np.ndarray, closed: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        links = self.training.pairs[self.training.starting_at(seed_nodes, closed)]
        if not len(links):
            return LabelBatch(seed_nodes, 0)
        random = np.random.default_rng(key)
        pools = [
            seed_nodes[(seed_nodes >= end.start) & (seed_nodes < end.stop)] for end in self.ends
        ]
        if not closed:  # as few as there are anchors, so that the batch stays small
            pools[1] = random.integers(self.ends[1].start, self.ends[1].stop, len(seed_nodes))
        count = self.input.training.negatives * len(links)
        drawn = np.column_stack([random.choice(pool, count) for pool in pools])
        drawn = drawn[(drawn[:, 0] != drawn[:, 1]) & ~among(unordered(drawn), self._linked)]
        targets = np.repeat(np.array([1, 0], np.int8), [len(links), len(drawn)])
        return label_batch_on(seed_nodes, closed, np.r_[links, drawn], targets=targets)

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        target, table = super().predictions(outputs, names)
        return target, table.append_column("linked", pa.array(self.labels == 1))
