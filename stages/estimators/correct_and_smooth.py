"""Correct and Smooth: a network's errors spread along the edges, and then its answers do.

With S = D^-½ A D^-½, Z the predictions and Y the training labels (Huang et al. 2021):

    correct:  E ← α S E, with E = Y − Z on the training nodes;   Z ← Z + s E
    smooth:   G ← β S G + (1 − β) G₀, with G₀ = Y on the training nodes and Z elsewhere

A number is only corrected, which is Jia and Benson's (2020) propagation of residuals. The
validation loss chooses α, s and β, and may turn either step off.
"""

from itertools import product
from typing import Any, cast

import numpy as np
import torch
from scipy import special

from ..graph.record import Role
from ..graph.relations import undirected
from ..graph.view import View
from ..storage.artifact import nested, within
from ..tasks.base import BaseTask, Outputs
from ..tasks.labelled import LabelledTask
from ..training.trainer import Epoch
from ..transforms.known_labels import KnownLabels
from ..transforms.neighbourhoods import Neighbourhoods
from .base import FitResult, State
from .network import NetworkEstimator

ALPHAS = (0.8, 0.98)
SCALES = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25)
BETAS = (0.0, 0.3, 0.6, 0.8)
ITERATIONS = 20
SMALLEST_PROBABILITY = 1e-4


class CorrectAndSmooth(NetworkEstimator):
    """Its state also has the `known` labels, and the metadata `spreading`."""

    @property
    def receptive_hops(self) -> None:
        return None

    def fit(self, task: BaseTask, evaluation: View) -> FitResult:
        fit = super().fit(task, evaluation)
        if not fit.kept:
            return fit
        task = cast(LabelledTask, task)
        self._remember(task, {})
        spreader = self._spreader(evaluation, task.target.kind)[0]
        nodes = task.nodes(Role.VALIDATION)

        def loss(z: np.ndarray) -> float:
            output, labels = task.examples(Outputs(spreader.outputs(z[nodes])), Role.VALIDATION)
            # A smoothed prediction is less sure of itself, which calibration makes up for.
            slopes = (1,) if task.target.kind == "regression" else (0.7, 1, 1.4, 2)
            return min(
                float(task.target.loss(s * output, torch.from_numpy(labels))) for s in slopes
            )

        errors = {alpha: spreader.errors(alpha) for alpha in ALPHAS}
        alpha, scale = min(
            product(ALPHAS, SCALES), key=lambda c: loss(spreader.corrected(errors[c[0]], c[1]))
        )
        corrected = spreader.corrected(errors[alpha], scale)
        smoothed = {beta: spreader.smoothed(corrected, beta) for beta in BETAS}
        beta = min(BETAS, key=lambda beta: loss(smoothed[beta]))
        chosen = {"kind": task.target.kind, "alpha": alpha, "scale": scale, "beta": beta}
        self._remember(task, chosen)

        epochs = list(fit.epochs)
        scores = task.validate(Outputs(spreader.outputs(smoothed[beta][nodes])))
        epochs[fit.kept - 1] = Epoch(epochs[fit.kept - 1].train_loss, *scores)
        return fit._replace(epochs=epochs)

    def refit(self, task: BaseTask, epochs: int) -> None:
        before = self.state
        super().refit(task, epochs)
        if self.state is not before:
            self._remember(task, before.metadata["spreading"])

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        chosen = self.state.metadata["spreading"]
        if not (chosen["scale"] or chosen["beta"]):
            return super().predict(view, nodes)
        spreader, plain = self._spreader(view, chosen["kind"])
        corrected = spreader.corrected(spreader.errors(chosen["alpha"]), chosen["scale"])
        outputs = spreader.outputs(spreader.smoothed(corrected, chosen["beta"]))
        # A training node's own label has spread back to it, so it keeps the network's answer.
        outputs[spreader.known] = plain.vectors.cpu()[spreader.known]
        return Outputs(outputs[nodes], hidden=plain.representations.cpu()[nodes])

    def _remember(self, task: BaseTask, chosen: dict[str, Any]) -> None:
        known = KnownLabels(*cast(tuple, task.known_labels()))
        arrays = self.state.arrays | nested("known", known._asdict())
        preprocessor = self.prepared
        self.state = State(arrays, self.state.metadata | {"spreading": chosen})
        self.prepared = preprocessor

    def _spreader(self, view: View, kind: str) -> tuple["_Spreader", Outputs]:
        plain = super().predict(view, np.arange(view.edges.node_count))
        y = KnownLabels(**within("known", self.state.arrays)).on(view)
        graph = Neighbourhoods(undirected(view.edges))
        return _Spreader(graph, kind, plain.vectors.cpu().numpy(), y), plain


class _Spreader:
    """The two steps, on probabilities or standardised numbers. All arrays are (n, outputs)."""

    def __init__(self, graph: Neighbourhoods, kind: str, outputs: np.ndarray, y: np.ndarray):
        self._graph = graph
        self._kind = kind
        self.known = np.flatnonzero(y[:, -1])
        self._labels = y[self.known, :-1]
        self._z = outputs
        if kind == "multiclass":
            self._z = special.softmax(outputs, axis=1)
        elif kind == "multilabel":
            self._z = special.expit(outputs)
            self._labels = (self._labels > 0).astype(np.float32)

    def errors(self, alpha: float) -> np.ndarray:
        e = np.zeros_like(self._z)
        for _ in range(ITERATIONS):
            e[self.known] = self._labels - self._z[self.known]
            e = alpha * self._graph.symmetric(e)
        return e

    def corrected(self, errors: np.ndarray, scale: float) -> np.ndarray:
        z = self._z + scale * errors
        return z if self._kind == "regression" else z.clip(0, 1)

    def smoothed(self, z: np.ndarray, beta: float) -> np.ndarray:
        if self._kind == "regression" or not beta:
            return z
        # The last column spreads ones, by which the others are divided to stay probabilities.
        start = np.column_stack([z, np.ones(len(z), np.float32)])
        start[self.known, :-1] = self._labels
        g = start
        for _ in range(ITERATIONS):
            g = beta * self._graph.symmetric(g) + (1 - beta) * start
        return g[:, :-1] / g[:, -1:]

    def outputs(self, z: np.ndarray) -> torch.Tensor:
        """As a network would give them."""
        if self._kind != "regression":
            z = z.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
            z = np.log(z) if self._kind == "multiclass" else special.logit(z)
        return torch.from_numpy(z.astype(np.float32))
