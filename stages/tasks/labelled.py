"""What the tasks share whose examples have labels: nodes, pairs of nodes, or graphs."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from torch import Tensor

from ..graph.record import Role
from ..storage.artifact import Metadata
from ..storage.splits import Split
from .base import BaseTask, Outputs, TaskInput
from .breakdown import by_degree, confusion, in_rows
from .targets.kinds import Labelled, Target, target_for


class LabelledTask(BaseTask):
    """`roles` and `labels` have a row for each example. `unit` says what the examples are."""

    unit: ClassVar[str]
    target: Labelled

    def __init__(self, task_input: TaskInput) -> None:
        super().__init__(task_input)
        self.roles = self.split.roles
        self.labels = self.split.labels

    @abstractmethod
    def examples(self, outputs: Outputs, role: Role) -> tuple[Tensor, np.ndarray]:
        """The outputs and the labels of a role's examples, from the outputs of its `nodes`."""

    @abstractmethod
    def table(self, target: Target, outputs: Outputs, names: pa.Table) -> pa.Table:
        """The predictions for all examples, from the outputs of all nodes."""

    def example_labels(self, role: Role) -> np.ndarray:
        return self.labels[self.roles == role]

    def class_weight_offsets(self, balanced: bool) -> np.ndarray:
        """(outputs,): what training with `balanced` class weights adds to a model's logits."""
        weights = getattr(
            target_for(self.metadata, self.training_labels, balanced), "weights", None
        )
        return np.log(weights or np.ones(self.target.outputs))

    def test_degrees(self, degrees: np.ndarray) -> np.ndarray | None:
        """The degree of each test example, if it has one, from those of the nodes."""
        return None

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        return self.target.validate(*self.examples(outputs, Role.VALIDATION), self.input.metric)

    def calibrated(self, outputs: Outputs) -> Self:
        validation = self.examples(outputs, Role.VALIDATION)
        return self.with_target(self.target.calibrated(*validation, self.input.metric))

    def test(self, outputs: Outputs) -> dict[str, float]:
        return self.target.scores(*self.examples(outputs, Role.TEST), self.input.metric)

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        return self.errors(self.examples(outputs, Role.TEST)[0], degrees)

    def errors(self, output: Tensor, degrees: np.ndarray) -> Metadata:
        """The fields of a `Breakdown`, from the outputs for the test examples."""
        judged = (self.target, output, self.example_labels(Role.TEST))
        fields: Metadata = {"confusion": confusion(*judged), "in_rows": in_rows(*judged)}
        if (of_examples := self.test_degrees(degrees)) is not None:
            fields["by_degree"] = by_degree(*judged, self.input.metric, of_examples)
        return fields

    def with_split(self, split: Split) -> Self:
        """The task on other examples. Its outputs mean what they meant."""
        return type(self)(replace(self.input, split=split)).with_target(self.target)

    def sampled(self, most: int) -> Self:
        """The task with at most this many examples in each role."""
        roles = self.roles.copy()
        for role in (Role.TRAIN, Role.VALIDATION):
            examples = np.random.default_rng(0).permutation(np.flatnonzero(roles == role))
            roles[examples[most:]] = Role.NONE
        unchanged = np.array_equal(roles, self.roles)
        return self if unchanged else self.with_split(replace(self.split, roles=roles))
