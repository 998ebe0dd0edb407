"""The embeddings and labels that the report's scatter plots show."""

from typing import cast

import numpy as np
from torch import Tensor

from ..graph.record import Role
from ..nn.readout import Readout
from ..settings.task import Level
from ..storage.artifact import Arrays
from .base import BaseTask, Outputs
from .targets.classification import Multiclass


def validation_embeddings(task: BaseTask, outputs: Outputs) -> tuple[Tensor, np.ndarray | None]:
    """Return node or graph embeddings, and any labels, from a network's validation outputs."""
    rows = task.nodes(Role.VALIDATION)
    if task.graph_index is None:
        embeddings = task.embeddings(outputs)
    else:
        embeddings = cast(Readout, outputs.decoder).pooled(outputs.vectors, task.graph_index[rows])
        rows = np.unique(task.graph_index[rows])
    if len(task.pairs) or task.metadata.transfer_types or not len(task.labels):
        return embeddings, None
    mask = task.roles[rows] == Role.VALIDATION
    return embeddings[mask], task.labels[rows[mask]]


def node_colours(task: BaseTask) -> Arrays:
    """Return each node's class and role, or nothing unless the task classifies nodes."""
    classifies = task.input.settings.level is Level.NODE and isinstance(task.target, Multiclass)
    return {"classes": task.labels, "roles": task.roles} if classifies else {}
