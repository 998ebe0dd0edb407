"""A weighted mean of the study's other models on a data set, chosen by the validation loss."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from ..graph.record import Role
from ..graph.view import View
from ..ops.stopwatch import stopwatch
from ..settings.model import EstimatorSettings
from ..settings.transform import Transform
from ..storage.artifact import Arrays, nested, within
from ..tasks.base import BaseTask, Outputs
from ..tasks.labelled import LabelledTask
from ..training.trainer import Epoch
from .base import BaseEstimator, Diagnostics, FitResult, State
from .blending import cross_fitted
from .ensemble_parts import Blended, Part
from .registry import build_estimator

# A member keeps what it has derived from a view, which pays when it is asked again. With more nodes
# than this, that is too much to hold for all members at once.
MOST_REMEMBERED = 200_000
# The degree that so many training nodes have, or are below, is the least that training has seen.
FEWEST_SEEN = 5


class Settings(EstimatorSettings):
    tasks = ("node", "edge", "graph", "forecast")
    combines = True


class Estimator(BaseEstimator):
    """It blends `context.members`. Its state has the `parts` that count, each with its arrays.

    A new node is far if no training node is within two hops of it. A node is lone if it has no edge
    or is far, and its degree is below the state's `lone_below`. Each kind has weights of its own.
    """

    _built: tuple[State, list[tuple[Part, BaseEstimator]]] | None = None

    @property
    def members(self) -> list[tuple[Part, BaseEstimator]]:
        """The heaviest first."""
        if self._built is None or self._built[0] is not self.state:
            parts = map(Part.model_validate, self.state.metadata.get("parts", []))
            self._built = self.state, [(part, self._member(part)) for part in parts]
        return self._built[1]

    def _member(self, part: Part) -> BaseEstimator:
        state = State(within(str(part.run), self.state.arrays), part.estimator)
        return build_estimator(part.model, part.sampler, self.context, state)

    def _outputs(self, part: Part, member: BaseEstimator, view: View, nodes: np.ndarray) -> Outputs:
        if view.edges.node_count <= MOST_REMEMBERED:
            return member.predict(view, nodes)
        outputs = self._member(part).predict(view, nodes)
        return Outputs(outputs.vectors, outputs.decoder)

    @property
    def knows_nodes(self) -> bool:
        has_substitutes = any(part.far_weight for part, _ in self.members)
        return not has_substitutes and any(member.knows_nodes for _, member in self.members)

    @property
    def reads_edge_features(self) -> bool:
        return any(member.reads_edge_features for _, member in self.members)

    def transforms(self) -> dict[str, Transform]:
        return {
            f"{name}-{part.run}": transform
            for part, member in self.members
            for name, transform in member.transforms().items()
        }

    def fit(self, task: BaseTask, evaluation: View) -> FitResult:
        task = cast(LabelledTask, task)
        members = self.context.members
        with stopwatch() as watch:
            offsets = [task.class_weight_offsets(member.balanced) for member in members]
            stored = [m.outputs["validation"] - o for m, o in zip(members, offsets, strict=True)]
            outputs = torch.from_numpy(np.stack(stored)).float()
            labels = task.example_labels(Role.VALIDATION)
            blend, held_out = cross_fitted(task.target, outputs, labels)
            fitted = [build_estimator(m.model, m.sampler, self.context, m.state) for m in members]

            portable = np.array([not estimator.knows_nodes for estimator in fitted])
            needs_substitutes = task.unit == "nodes" and blend.weights[~portable].any()
            far_weights, _ = _among(portable & needs_substitutes, task, outputs)

            edgeless = np.array([estimator.settings.ignores_edges() for estimator in fitted])
            of_nodes = task.unit == "nodes" and not task.metadata.transfer_types
            lone_below = _lone_below(task) if of_nodes and edgeless.any() else 0
            lone_weights, lone_held_out = _among(edgeless & bool(lone_below), task, outputs)
            if lone_below:
                lone = _degrees(evaluation)[task.nodes(Role.VALIDATION)] == 0
                held_out[lone] = lone_held_out[lone]
            epoch = Epoch(0.0, *task.target.validate(held_out, labels, task.input.metric))

        parts = []
        arrays: Arrays = {}
        for number in np.argsort(-blend.weights, kind="stable"):
            member = members[number]
            if blend.weights[number] or far_weights[number] or lone_weights[number]:
                part = Part(
                    run=member.run,
                    model=member.model,
                    sampler=member.sampler,
                    estimator=member.state.metadata,
                    weight=blend.weights[number],
                    far_weight=far_weights[number],
                    lone_weight=lone_weights[number],
                    slope=blend.slopes[number],
                    offsets=offsets[number].tolist(),
                    width=member.width,
                )
                parts.append(part.model_dump(mode="json"))
                arrays |= nested(str(member.run), member.state.arrays)
        self.state = State(
            arrays, {"parts": parts, "examples": task.unit, "lone_below": lone_below}
        )
        return FitResult([epoch], [watch.seconds], 1, watch.cost())

    def _weights(self, view: View, nodes: np.ndarray) -> list[Tensor]:
        """For each member, its (len(nodes), 1) weights."""
        far = np.zeros(len(nodes), bool)
        if view.matching:
            far = np.diff(view.matching.imputation.indptr)[nodes] == 0
        degrees = _degrees(view)[nodes]
        lone = (far | (degrees == 0)) & (degrees < self.state.metadata["lone_below"])
        far &= any(part.far_weight for part, _ in self.members)
        weights = (
            np.select([lone, far], [part.lone_weight, part.far_weight], part.weight)
            for part, _ in self.members
        )
        return [torch.from_numpy(column).float()[:, None] for column in weights]

    def example_outputs(self, task: LabelledTask, view: View, role: Role) -> tuple[Tensor, int]:
        """From the outputs that the members' runs have stored."""
        stored = {member.run: member.outputs[role.name.lower()] for member in self.context.members}
        parts = [part for part, _ in self.members]
        weights: Sequence = [part.weight for part in parts]
        if self.state.metadata["lone_below"]:
            weights = self._weights(view, task.nodes(role))
        outputs = (part.adjusted(torch.from_numpy(stored[part.run])) for part in parts)
        return cast(Tensor, sum(w * z for w, z in zip(weights, outputs, strict=True))), 0

    def diagnostics(self, task: BaseTask, evaluation: View) -> Diagnostics:
        shares = [{"run": p.run, "weight": p.weight} for p, _ in self.members if p.weight]
        return Diagnostics({"members": shares}, {}, {})

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        if self.state.metadata["examples"] != "nodes":
            outputs = [self._outputs(*member, view, nodes) for member in self.members]
            head = Blended([part for part, _ in self.members], [o.decoder for o in outputs])
            return Outputs(torch.cat([o.vectors.cpu() for o in outputs], 1), head)
        total = torch.zeros(())
        for (part, member), weights in zip(self.members, self._weights(view, nodes), strict=True):
            if weights.any() or not len(nodes):
                output = self._outputs(part, member, view, nodes).vectors
                total = total + weights * part.adjusted(output)
        return Outputs(total)

    def pair_decoder(self) -> nn.Module:
        parts, members = zip(*self.members, strict=True)
        return Blended(parts, [member.pair_decoder() for member in members])

    def with_states(self, states: dict[int, State]) -> Self:
        """The ensemble with other states for some of its members, by their `run`."""
        parts = []
        arrays: Arrays = {}
        for part, member in self.members:
            state = states.get(part.run, member.state)
            parts.append(part.model_dump(mode="json") | {"estimator": state.metadata})
            arrays |= nested(str(part.run), state.arrays)
        ensemble = type(self)(self.settings, replace(self.context, members=()))
        ensemble.state = State(arrays, self.state.metadata | {"parts": parts})
        return ensemble


def _among(chosen: np.ndarray, task: LabelledTask, outputs: Tensor) -> tuple[np.ndarray, Tensor]:
    """The weights of a blend of the members in a mask, and its cross-fitted outputs."""
    weights = np.zeros(len(chosen))
    if not chosen.any():
        return weights, torch.empty(0)
    labels = task.example_labels(Role.VALIDATION)
    blend, held_out = cross_fitted(task.target, outputs[chosen], labels)
    weights[chosen] = blend.weights
    return weights, held_out


def _degrees(view: View) -> np.ndarray:
    """(n,): the edges at a node, in either direction."""
    edges = view.edges
    sent = np.bincount(edges.indices, minlength=edges.node_count) if edges.directed else 0
    return np.diff(edges.indptr) + sent


def _lone_below(task: LabelledTask) -> float:
    """Half of the least degree that several training nodes have, or are below."""
    degrees = np.sort(_degrees(task.input.view)[task.nodes(Role.TRAIN)])
    return float(degrees[:FEWEST_SEEN][-1] / 2)
