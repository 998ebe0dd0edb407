"""The part of model.h5 that describes a model's training, for `evaluate` to compare with."""

from dataclasses import dataclass, field

from ..settings.strict import Record
from .artifact import Arrays


class QuotedScore(Record):
    """A held-out metric as the training report gave it. Only the main metric has an error."""

    value: float
    standard_error: float | None = None


class TrainingSummary(Record):
    """The metadata of a `TrainingRecord`. Times are in ticks, and apply only to a forecast.

    quoted:         the quoted scores, by metric
    baseline:       the mean training label, or each class's frequency
    has_copies:     whether the audit found that equal rows are copies, and not equal by chance
    learned_until:  the time of the last example that the model was trained on
    selected_until: the time of the last example that it was trained or validated on
    tested_until:   the time of the last example that it was trained, validated or tested on
    data_end:       the time of the last example, which for derived targets has no label yet
    """

    quoted: dict[str, QuotedScore] = {}
    baseline: list[float] = []
    has_copies: bool = False
    learned_until: float | None = None
    selected_until: float | None = None
    tested_until: float | None = None
    data_end: float | None = None


@dataclass(frozen=True)
class TrainingRecord:
    """What a model was trained on. Adding rows to its stored graph leaves this valid.

    examples: the `Role` of each node, as `roles/TYPE` by type index, or of each graph. For a model
              of edges, `roles/0` is for the `pairs`, numbered within their types, and any `times`.
    samples:  for `nodes/I`, `relations/I` and `graphs`, the `features`, `degrees` and `weights` of
              a sample of the rows
    """

    summary: TrainingSummary
    examples: Arrays = field(default_factory=dict)
    samples: Arrays = field(default_factory=dict)
