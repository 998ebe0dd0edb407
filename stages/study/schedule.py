"""When the stages of a data set with a `time_limit` are due, in seconds from the run's start."""

from typing import NamedTuple

# Shares of the limit. What is left after the last is for the export and the report.
TRAINED = 0.7
TRAINED_BEFORE_REFIT = 0.55
FINISHED = 0.8


class Schedule(NamedTuple):
    """Data sets take their turns, so `start` is the sum of the earlier ones' limits."""

    start: float
    limit: float | None
    refit: bool

    @property
    def training_seconds(self) -> float | None:
        return self.limit and self.limit * (TRAINED_BEFORE_REFIT if self.refit else TRAINED)

    def for_training(self) -> dict[str, float]:
        """The job settings of a member of `auto`."""
        return {"due": self.start + self.training_seconds} if self.training_seconds else {}

    def for_finishing(self) -> dict[str, float]:
        """Those of the stages `refit` and `importance`."""
        return {"due": self.start + FINISHED * self.limit} if self.limit else {}
