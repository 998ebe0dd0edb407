"""Predict an edge's class or value from its two ends."""

import numpy as np

from graphmill.graph.record import Role
from graphmill.nn.network import Pairing
from graphmill.settings.task import Protocol, RelationSettings
from graphmill.tasks.base import LabelBatch, TaskInput, label_batch_on
from graphmill.tasks.pairs import PairTask
from graphmill.tasks.targets.kinds import target_for


class Settings(RelationSettings):
    def protocol(self, labelled: bool) -> Protocol:
        return Protocol("edges", {"relation": self.relation}, (0.8, 0.1))


class Task(PairTask):
    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.training_labels = self.labels[self.roles == Role.TRAIN]
        self.target = target_for(
            self.metadata, self.training_labels, task_input.training.class_weights != "none"
        )
        self.pairing = Pairing(self.target.outputs, self.metadata["symmetric"])
        self.require_metric(self.target.metrics, f"a {self.target.kind} label")

    def label_batch(
        self, seed_nodes: np.ndarray, closed: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        found = self.training.starting_at(seed_nodes, closed)
        return label_batch_on(
            seed_nodes, closed, self.training.pairs[found], targets=self.training_labels[found]
        )
