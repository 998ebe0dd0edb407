"""The rows of an edge table, before any are merged."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Events:
    """k rows in the order of their table. A pair may repeat, and a node may be paired with itself.

    sources, destinations: (k,) node numbers
    weights:  (k,) float32
    features: (k, f) float32
    times:    (k,) float64
    labels:   (k,), in the format of `Nodes.labels`
    rows:     (k,) int64, each row's number in its file

    Any field but the first two is None if the table lacks it.
    """

    sources: np.ndarray
    destinations: np.ndarray
    weights: np.ndarray | None = None
    features: np.ndarray | None = None
    times: np.ndarray | None = None
    labels: np.ndarray | None = None
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def has_values(self) -> bool:
        """True if the rows have weights or features."""
        return self.weights is not None or self.features is not None

    def pairs(self) -> np.ndarray:
        """Return the (k, 2) source and destination of each row."""
        return np.column_stack([self.sources, self.destinations])

    def columns(self) -> dict[str, np.ndarray]:
        """Return the fields that are not None."""
        return {name: column for name, column in vars(self).items() if column is not None}

    def take(self, rows: np.ndarray) -> "Events":
        """Select rows by index or by mask."""
        return Events(**{name: column[rows] for name, column in self.columns().items()})


def concatenated(parts: list[Events]) -> Events:
    """Concatenate rows, keeping the fields that every part has. A missing weight is 1."""
    if len(parts) == 1:
        return parts[0]
    if any(part.weights is not None for part in parts):
        parts = [
            replace(part, weights=np.ones(len(part), np.float32)) if part.weights is None else part
            for part in parts
        ]
    shared = set.intersection(*(set(part.columns()) for part in parts))
    return Events(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in shared})
