"""Choosing the kind of objective for a split's labels, and serialising an objective."""

from dataclasses import asdict
from typing import get_args

import numpy as np

from ...storage.artifact import Metadata
from ...storage.splits import SplitMetadata
from .base import EmbeddingObjective
from .calibration import Calibration
from .classification import Links, Multiclass, Multilabel
from .intervals import Intervals
from .regression import Regression

LabelledObjective = Multiclass | Multilabel | Regression
Objective = LabelledObjective | Links | EmbeddingObjective
KINDS: dict[str, type[Objective]] = {kind.kind: kind for kind in get_args(Objective)}


def objective_for(split: SplitMetadata, labels: np.ndarray, balanced: bool) -> LabelledObjective:
    """Build the objective for these training labels. `balanced` adds class weights."""
    if split.classes is None:
        scale = float(labels.std()) or 1.0
        return Regression(float(labels.mean()), scale, split.logarithm)
    objective: Multiclass | Multilabel
    if labels.ndim == 2:
        objective = Multilabel(split.classes, separator=split.separator)
    else:
        objective = Multiclass(split.classes)
    return objective.with_class_weights(labels) if balanced else objective


def serialise_objective(objective: Objective) -> Metadata:
    """Serialise an objective and its calibration to JSON values, for `read_objective`."""
    return {"kind": objective.kind, **asdict(objective)}


def read_objective(stored: Metadata) -> Objective:
    fields = dict(stored)
    if "calibration" in fields:
        fields["calibration"] = Calibration(**fields["calibration"])
    if fields.get("intervals"):
        fields["intervals"] = Intervals(**fields["intervals"])
    return KINDS[fields.pop("kind")](**fields)
