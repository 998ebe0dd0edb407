"""Predict the class, labels or value of each graph in a collection."""

from typing import cast

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ..graph.record import Role
from ..nn.network import Shape
from ..nn.readout import Readout
from ..settings.task import EvaluationProtocol, Level, TaskSettings
from .base import LabelBatch, Outputs, TaskInput, class_entropy
from .labelled import LabelledTask
from .predictions import labelled_table
from .targets.kinds import Target
from .targets.multiclass import Multiclass


class Settings(TaskSettings):
    level = Level.GRAPH
    supervised = True
    sampler = "minibatch"

    def protocol(self, labelled: bool) -> EvaluationProtocol:
        return EvaluationProtocol("graphs", {"labelled": True})


class Task(LabelledTask):
    unit = "graphs"
    graph_index: np.ndarray

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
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

    def examples(self, outputs: Outputs, role: Role) -> tuple[Tensor, np.ndarray]:
        output = graph_outputs(outputs, self.graph_index[self.nodes(role)])
        return output, self.labels[self.roles == role]

    def predictions(self, outputs: Outputs, names: pa.Table) -> tuple[Target, pa.Table]:
        output = graph_outputs(outputs, self.graph_index)
        held = self.roles == Role.VALIDATION
        target = self.target.calibrated(output[held], self.labels[held], self.input.metric)
        return target, self.table(target, outputs, names)

    def table(self, target: Target, outputs: Outputs, names: pa.Table) -> pa.Table:
        columns = target.columns(graph_outputs(outputs, self.graph_index))
        return labelled_table(names, columns, self.roles)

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
