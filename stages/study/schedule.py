"""The deadlines of a data set with a `time_limit`, in seconds from the start of the run."""

from typing import NamedTuple

# The fractions of the limit by which training, and then `refit` and `importance`, must have ended.
# The rest is for the export and the report.
TRAINED = 0.7
TRAINED_BEFORE_REFIT = 0.55
FINISHED = 0.8


class Schedule(NamedTuple):
    """Data sets run one after another, so `start` is the sum of the earlier ones' limits."""

    start: float
    limit: float | None
    refit: bool

    @property
    def training_seconds(self) -> float | None:
        return self.limit and self.limit * (TRAINED_BEFORE_REFIT if self.refit else TRAINED)

    @property
    def training_due(self) -> float | None:
        return self.training_seconds and self.start + self.training_seconds

    @property
    def finishing_due(self) -> float | None:
        return self.limit and self.start + FINISHED * self.limit
