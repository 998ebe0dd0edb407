"""A weighted mean of the study's other models on a data set, chosen by the validation loss."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from graphmill.estimators.base import BaseEstimator, Diagnostics, FitResult, State
from graphmill.estimators.blending import Blend, cross_fitted
from graphmill.estimators.registry import build_estimator
from graphmill.graph.record import Role
from graphmill.graph.view import View
from graphmill.ops.stopwatch import stopwatch
from graphmill.settings.model import EstimatorSettings
from graphmill.settings.transform import Transform
from graphmill.storage.artifact import Arrays, Metadata, nested, within
from graphmill.storage.models import Choice, ModelChoice
from graphmill.storage.record import Record
from graphmill.tasks.base import BaseTask, Outputs
from graphmill.tasks.labelled import LabelledTask
from graphmill.training.trainer import Epoch

# A member keeps what it has derived from a view, which pays when it is asked again. With more nodes
# than this, that is too much to hold for all members at once.
MOST_REMEMBERED = 200_000


class Settings(EstimatorSettings):
    tasks = ("node", "edge", "graph")
    combines = True


class Part(Record):
    """A member as the ensemble keeps it. Its output counts as slope · (output − offsets).

    run:        its position among the ensemble's runs
    weight:     in the mean
    far_weight: for a node far from the training graph, where a member that knows nodes is lost
    offsets:    what class weights have added to its logits
    width:      of its vectors
    """

    run: int
    model: ModelChoice
    sampler: Choice
    estimator: Metadata
    weight: float
    far_weight: float
    slope: float
    offsets: list[float]
    width: int

    def adjusted(self, output: Tensor) -> Tensor:
        output = output.cpu()
        return self.slope * (output - output.new_tensor(self.offsets))


class Estimator(BaseEstimator):
    """It blends `context.members`. Its state has the `parts` that count, each with its arrays."""

    _built: tuple[State, list[tuple[Part, BaseEstimator]]] | None = None

    @property
    def members(self) -> list[tuple[Part, BaseEstimator]]:
        """The heaviest first."""
        if self._built is None or self._built[0] is not self.state:
            parts = map(Part.model_validate, self.state.metadata.get("parts", []))
            self._built = self.state, [(part, self._member(part)) for part in parts]
        return self._built[1]

    def _member(self, part: Part) -> BaseEstimator:
        estimator = build_estimator(part.model, part.sampler, self.context)
        estimator.state = State(within(str(part.run), self.state.arrays), part.estimator)
        return estimator

    def _outputs(self, part: Part, member: BaseEstimator, view: View, nodes: np.ndarray) -> Outputs:
        if view.edges.node_count <= MOST_REMEMBERED:
            return member.predict(view, nodes)
        outputs = self._member(part).predict(view, nodes)
        gc.collect()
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
            far_weights = self._far_weights(task, outputs, blend)
            epoch = Epoch(0.0, *task.target.validate(held_out, labels, task.input.metric))

        parts = []
        arrays: Arrays = {}
        for number in np.argsort(-blend.weights, kind="stable"):
            member = members[number]
            if blend.weights[number] or far_weights[number]:
                part = Part(
                    run=member.run,
                    model=member.model,
                    sampler=member.sampler,
                    estimator=member.state.metadata,
                    weight=blend.weights[number],
                    far_weight=far_weights[number],
                    slope=blend.slopes[number],
                    offsets=offsets[number].tolist(),
                    width=member.width,
                )
                parts.append(part.model_dump(mode="json"))
                arrays |= nested(str(member.run), member.state.arrays)
        self.state = State(arrays, {"parts": parts, "examples": task.unit})
        return FitResult([epoch], [watch.seconds], 1, watch.cost())

    def _far_weights(self, task: LabelledTask, outputs: Tensor, blend: Blend) -> np.ndarray:
        """The blend of the members that know no nodes. All 0 if none is needed or there."""
        portable = []
        for member in self.context.members:
            estimator = build_estimator(member.model, member.sampler, self.context)
            estimator.state = member.state
            portable.append(not estimator.knows_nodes)
        weights = np.zeros(len(portable))
        if task.unit == "nodes" and any(portable) and blend.weights[~np.array(portable)].any():
            labels = task.example_labels(Role.VALIDATION)
            weights[portable] = cross_fitted(task.target, outputs[portable], labels)[0].weights
        return weights

    def example_outputs(self, task: LabelledTask, view: View, role: Role) -> tuple[Tensor, int]:
        """From the outputs that the members' runs have stored."""
        stored = {member.run: member.outputs[role.name.lower()] for member in self.context.members}
        terms = (p.weight * p.adjusted(torch.from_numpy(stored[p.run])) for p, _ in self.members)
        return cast(Tensor, sum(terms)), 0

    def diagnostics(self, task: BaseTask, evaluation: View) -> Diagnostics:
        shares = [{"run": p.run, "weight": p.weight} for p, _ in self.members if p.weight]
        return Diagnostics({"members": shares}, {}, {})

    def predict(self, view: View, nodes: np.ndarray) -> Outputs:
        if self.state.metadata["examples"] != "nodes":
            outputs = [self._outputs(*member, view, nodes) for member in self.members]
            head = Blended([part for part, _ in self.members], [o.decoder for o in outputs])
            return Outputs(torch.cat([o.vectors.cpu() for o in outputs], 1), head)
        far = np.zeros(len(nodes), bool)
        if view.matching and any(part.far_weight for part, _ in self.members):
            far = np.diff(view.matching.imputation.indptr)[nodes] == 0
        total = torch.zeros(())
        for part, member in self.members:
            weights = torch.from_numpy(np.where(far, part.far_weight, part.weight)).float()
            if weights.any():
                output = part.adjusted(self._outputs(part, member, view, nodes).vectors)
                total = total + weights[:, None] * output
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


class Blended(nn.Module):
    """The decoder of an ensemble, whose vectors are those of its members side by side."""

    def __init__(self, parts: Sequence[Part], decoders: Sequence[nn.Module | None]) -> None:
        super().__init__()
        self._parts = parts
        self.decoders = nn.ModuleList(cast(nn.Module, d).cpu().eval() for d in decoders)

    def forward(self, *arguments: Tensor | np.ndarray) -> Tensor:
        """Takes u, v and e for pairs, or z and the graph index. All but the last are vectors."""
        *vectors, last = arguments
        widths = [part.width for part in self._parts]
        pieces = zip(*(cast(Tensor, x).split(widths, 1) for x in vectors), strict=True)
        members = zip(self._parts, self.decoders, pieces, strict=True)
        terms = (part.weight * part.adjusted(decoder(*own, last)) for part, decoder, own in members)
        return cast(Tensor, sum(terms))

    def pooled(self, z: Tensor, graph_index: np.ndarray) -> Tensor:
        return self(z, graph_index)
