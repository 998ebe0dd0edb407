"""Predict the class, labels or value of each graph in a collection."""

from typing import Self, cast

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from graphmill.graph.record import Role
from graphmill.nn.network import Shape
from graphmill.nn.readout import Readout
from graphmill.settings.task import EvaluationProtocol, TaskSettings
from graphmill.storage.artifact import Metadata
from graphmill.tasks.base import BaseTask, LabelBatch, Outputs, TaskInput, class_entropy
from graphmill.tasks.breakdown import confusion
from graphmill.tasks.predictions import labelled_table
from graphmill.tasks.targets.kinds import Labelled, Target
from graphmill.tasks.targets.multiclass import Multiclass


class Settings(TaskSettings):
    sampler = "minibatch"

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        return EvaluationProtocol("graphs", {"labelled": True})


class Task(BaseTask):
    target: Labelled
    graph_index: np.ndarray

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.roles = self.split.roles
        self.labels = self.split.labels
        self.graph_index = cast(np.ndarray, self.split.graph_index)
        self.seed_nodes = self.nodes(Role.TRAIN)
        self.learn_target(self.labels[self.roles == Role.TRAIN])

    def shape(self, inputs: int, embedding: int) -> Shape:
        return Shape(inputs, embedding, per_graph=self.target.outputs)

    def nodes(self, role: Role) -> np.ndarray:
        return np.flatnonzero(self.roles[self.graph_index] == role).astype(np.int32)

    def label_batch(
        self, seed_nodes: np.ndarray, fixed_batch: bool, key: np.uint64, epoch: int
    ) -> LabelBatch:
        graphs = np.unique(self.graph_index[seed_nodes])
        return LabelBatch(seed_nodes, len(graphs), labels=self.labels[graphs])

    def loss(self, outputs: Outputs, label_batch: LabelBatch) -> Tensor:
        output = cast(Readout, outputs.decoder)(
            outputs.vectors, self.graph_index[label_batch.nodes]
        )
        return self.target.loss(output, torch.from_numpy(label_batch.labels).to(output.device))

    def _outputs_and_labels(self, outputs: Outputs, role: Role) -> tuple[Tensor, np.ndarray]:
        output = graph_outputs(outputs, self.graph_index[self.nodes(role)])
        return output, self.labels[self.roles == role]

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        return self.target.validate(
            *self._outputs_and_labels(outputs, Role.VALIDATION), self.input.metric
        )

    def calibrated(self, outputs: Outputs) -> Self:
        validation = self._outputs_and_labels(outputs, Role.VALIDATION)
        return self.with_target(self.target.calibrated(*validation, self.input.metric))

    def test(self, outputs: Outputs) -> dict[str, float]:
        return self.target.scores(*self._outputs_and_labels(outputs, Role.TEST), self.input.metric)

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        return {"confusion": confusion(self.target, *self._outputs_and_labels(outputs, Role.TEST))}

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        output = graph_outputs(outputs, self.graph_index)
        held = self.roles == Role.VALIDATION
        target = self.target.calibrated(output[held], self.labels[held], self.input.metric)
        return target, labelled_table(names, target.columns(output), self.roles)

    def embeddings(self, outputs: Outputs) -> Tensor:
        return cast(Readout, outputs.decoder).pooled(outputs.vectors, self.graph_index)

    def map_points(self, outputs: Outputs) -> tuple[Tensor, np.ndarray | None]:
        graph_index = self.graph_index[self.nodes(Role.VALIDATION)]
        pooled = cast(Readout, outputs.decoder).pooled(outputs.vectors, graph_index)
        return pooled, self.labels[self.roles == Role.VALIDATION]

    def label_entropy(self, nodes: np.ndarray) -> float | None:
        graphs = np.unique(self.graph_index[nodes])
        return class_entropy(self.labels[graphs]) if isinstance(self.target, Multiclass) else None


@torch.no_grad()
def graph_outputs(outputs: Outputs, graph_index: np.ndarray) -> Tensor:
    """A row for each graph in `graph_index`. A method without a readout has its nodes summed."""
    return (outputs.decoder or Readout("sum", 0, 0))(outputs.vectors, graph_index)
