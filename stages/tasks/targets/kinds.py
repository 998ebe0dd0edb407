"""Choosing the kind of target for a split's labels, and serialising a target."""

from dataclasses import asdict
from typing import get_args

import numpy as np

from ...storage.artifact import Metadata
from ...storage.splits import SplitMetadata
from .base import EmbeddingTarget
from .calibration import Calibration
from .classification import Links, Multiclass, Multilabel
from .regression import Regression

LabelledTarget = Multiclass | Multilabel | Regression
Target = LabelledTarget | Links | EmbeddingTarget
KINDS: dict[str, type[Target]] = {kind.kind: kind for kind in get_args(Target)}


def target_for(split: SplitMetadata, labels: np.ndarray, balanced: bool) -> LabelledTarget:
    """Build the target for these training labels. With `balanced`, its loss has class weights."""
    if split.classes is None:
        scale = float(labels.std()) or 1.0
        return Regression(float(labels.mean()), scale, split.logarithm)
    target: Multiclass | Multilabel
    if labels.ndim == 2:
        target = Multilabel(split.classes, separator=split.separator)
    else:
        target = Multiclass(split.classes)
    return target.with_class_weights(labels) if balanced else target


def stored_target(target: Target) -> Metadata:
    """Serialise a target and its calibration to JSON values, for `read_target`."""
    return {"kind": target.kind, **asdict(target)}


def read_target(stored: Metadata) -> Target:
    fields = dict(stored)
    if "calibration" in fields:
        fields["calibration"] = Calibration(**fields["calibration"])
    return KINDS[fields.pop("kind")](**fields)
