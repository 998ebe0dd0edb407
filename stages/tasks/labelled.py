"""The base of the tasks whose examples have labels: nodes, pairs of nodes, or graphs."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from torch import Tensor

from ..graph.record import Role
from ..ops.gather import gather_rows
from ..storage.artifact import Metadata
from ..storage.splits import Split
from .base import BaseTask, Outputs, role_names
from .breakdown import by_degree, confusion, score_as_count
from .targets.kinds import Labelled, Target, target_for


class LabelledTask(BaseTask):
    """A task whose examples have labels. `unit` is "nodes", "pairs" or "graphs"."""

    unit: ClassVar[str]
    target: Labelled

    @abstractmethod
    def examples(self, outputs: Outputs, role: Role) -> tuple[Tensor, np.ndarray]:
        """Return the outputs and labels of a role's examples, from the outputs of `nodes(role)`."""

    @abstractmethod
    def table(self, target: Target, outputs: Outputs, ids: pa.Table) -> pa.Table:
        """Return the predictions for all examples, from the outputs of all nodes."""

    def predictions(self, outputs: Outputs, ids: pa.Table) -> tuple[Target, pa.Table]:
        validation = gather_rows(outputs.vectors, self.nodes(Role.VALIDATION))
        target = self.calibrated(outputs._replace(vectors=validation)).target
        return target, self.table(target, outputs, ids)

    def _fit_target(self) -> None:
        balanced = self.input.training.class_weights == "balanced"
        self.training_labels = self.example_labels(Role.TRAIN)
        self.target = target_for(self.metadata, self.training_labels, balanced)
        self.require_metric(self.target.metrics, f"a {self.target.kind} label")

    def _table_by_id(self, target: Target, output: Tensor, ids: pa.Table) -> pa.Table:
        """Lay out the predictions for nodes or graphs, with the most used columns first."""
        columns = target.columns(output)
        leading = {name: columns[name] for name in ("prediction", "confidence")}
        leading |= {"split": role_names(self.roles)}
        identifiers = dict(zip(ids.column_names, ids.columns, strict=True))
        return self._with_labels(pa.table({"id": ids["id"]} | leading | identifiers | columns))

    def _with_labels(self, table: pa.Table) -> pa.Table:
        """Append the true `label` to a table with one row per example."""
        return table.append_column("label", self.target.label_column(self.labels))

    def example_labels(self, role: Role) -> np.ndarray:
        return self.labels[self.roles == role]

    def class_weight_offsets(self, balanced: bool) -> np.ndarray:
        """Return the (outputs,) shift that `balanced` class weights cause in a model's logits."""
        target = target_for(self.metadata, self.training_labels, balanced)
        return np.log(getattr(target, "weights", None) or np.ones(self.target.outputs))

    def test_degrees(self, degrees: np.ndarray) -> np.ndarray | None:
        """Map the nodes' degrees to a degree for each test example, if examples have one."""
        return None

    def validate(self, outputs: Outputs) -> tuple[float, float]:
        return self.target.validate(*self.examples(outputs, Role.VALIDATION), self.input.metric)

    def calibrated(self, outputs: Outputs) -> Self:
        validation = self.examples(outputs, Role.VALIDATION)
        return self.with_target(self.target.calibrated(*validation, self.input.metric))

    def test(self, outputs: Outputs) -> dict[str, float]:
        return self.target.scores(*self.examples(outputs, Role.TEST), self.input.metric)

    def breakdown(self, outputs: Outputs, degrees: np.ndarray) -> Metadata:
        return self.error_analysis(self.examples(outputs, Role.TEST)[0], degrees)

    def error_analysis(self, output: Tensor, degrees: np.ndarray) -> Metadata:
        """Return the fields of a `Breakdown`, from the outputs for the test examples."""
        test = (self.target, output, self.example_labels(Role.TEST))
        fields: Metadata = {"confusion": confusion(*test), "in_rows": score_as_count(*test)}
        if (example_degrees := self.test_degrees(degrees)) is not None:
            fields["by_degree"] = by_degree(*test, self.input.metric, example_degrees)
        return fields

    def with_split(self, split: Split) -> Self:
        """Return the task on another split, with the same target, so outputs keep their meaning."""
        return type(self)(replace(self.input, split=split)).with_target(self.target)

    def subsampled(self, limit: int) -> Self:
        """Return the task on a sample of up to `limit` training and `limit` validation examples."""
        roles = self.roles.copy()
        for role in (Role.TRAIN, Role.VALIDATION):
            examples = np.random.default_rng(0).permutation(np.flatnonzero(roles == role))
            roles[examples[limit:]] = Role.NONE
        unchanged = np.array_equal(roles, self.roles)
        return self if unchanged else self.with_split(replace(self.split, roles=roles))
