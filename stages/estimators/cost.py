"""The records with which an estimator adapts its settings to a time budget.

Costs are in seconds of one core of a 2 GHz server, from formulas fitted to measured runs. No clock
is read, so the same data always get the same settings.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..storage.artifact import Metadata

# Above this `size`, networks train on sampled batches, and only some members of `auto` run.
LARGE = 8_000_000
# Data with more features than this are wide. Trees read no more than this many.
WIDE = 256


@dataclass(frozen=True)
class Profile:
    """The statistics of a problem that the cost of training depends on."""

    nodes: int
    edges: int  # each counted in both directions
    features: int  # columns of node features; 0 if the tables have none
    nonzeros: int  # of those features, or of their substitutes
    relations: int  # each direction counted as one
    examples: int  # for training
    outputs: int  # per example
    steps: int  # per epoch, with the task's default sampler
    gpu: bool
    ranks: bool = False  # whether the task is to rank items
    block_edges: tuple[int, ...] = ()  # in a forecast, a batch's edges at each hop

    @property
    def size(self) -> int:
        return self.edges + 10 * self.nodes

    @property
    def is_large(self) -> bool:
        return self.size > LARGE


class Allotment(NamedTuple):
    """The settings of a training job with a bound on its cost, or the reason to skip it."""

    settings: Metadata
    seconds: float = 0.0
    skipped: str | None = None


def override(
    settings: Metadata, model: Metadata | None = None, training: Metadata | None = None
) -> Metadata:
    """Return a training job's settings with some keys of the model or of training replaced."""
    return settings | {
        "model": settings["model"] | {"settings": settings["model"]["settings"] | (model or {})},
        "training": settings["training"] | (training or {}),
    }
