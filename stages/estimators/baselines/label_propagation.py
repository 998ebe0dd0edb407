"""Label propagation: the training labels spread along the edges (Zhou et al. 2004).

    F ← α D^-½ A D^-½ F + (1 − α) Y

Each row of F is then divided by the label mass that reached it. Without any, it is the prior.
"""

from collections.abc import Iterable

import numpy as np
import torch
from pydantic import Field, PositiveInt

from ...errors import GraphmillError
from ...graph.record import Adjacency
from ...graph.scaling import scaled_rows
from ...graph.view import View
from ...settings.model import EstimatorSettings, Rate
from ...tasks.base import BaseTask, Outputs
from ...transforms.known_labels import KnownLabels
from ..base import BaseEstimator, State


class Settings(EstimatorSettings):
    alpha: Rate = Field(default=0.9, description="α, the weight of the neighbours.")
    iterations: PositiveInt = Field(default=50, description="The number of propagation steps.")
    out_of_fold: bool = Field(
        default=False, description="Predict a training node without its own label."
    )

    tasks = ("node", "embed")


class Estimator(BaseEstimator):
    """The state is the training `nodes`, and their `labels` encoded as outputs."""

    is_transductive = True

    def fit(self, task: BaseTask, evaluation: View) -> None:
        if not (known_labels := task.known_labels()):
            raise GraphmillError("label_propagation needs labels on some of the nodes.")
        self.state = State({"nodes": known_labels[0], "labels": known_labels[1]})

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        known_labels = KnownLabels(**self.state.arrays)
        folds: Iterable = [(slice(None), [])]
        if self.settings.out_of_fold:
            folds = known_labels.out_of_fold(view, nodes)
        outputs = np.tile(known_labels.labels.mean(axis=0), (len(nodes), 1))  # the prior
        for indices, masked_nodes in folds:
            y = known_labels.matrix(view, np.float64)
            y[masked_nodes] = 0
            f = self._propagate(view.edges, y)[nodes[indices]]
            mass = f[:, -1:]  # the last column of y is 1 for each labelled node
            outputs[indices] = np.divide(f[:, :-1], mass, outputs[indices], where=mass > 0)
        return Outputs(torch.from_numpy(outputs.astype(np.float32)))

    def _propagate(self, edges: Adjacency, y: np.ndarray) -> np.ndarray:
        alpha = self.settings.alpha
        left = scaled_rows(edges.to_scipy(), 0.5)
        right = np.where(edges.weighted_degrees > 0, edges.weighted_degrees, 1)[:, None] ** -0.5
        f = y
        for _ in range(self.settings.iterations):
            f = alpha * (left @ (right * f)) + (1 - alpha) * y
        return f
