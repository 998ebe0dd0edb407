"""The features that a model adds to a graph's own: positions and noise."""

from dataclasses import dataclass

import numpy as np

from graphmill.ops.cpu.jit import kernel
from graphmill.ops.cpu.random import key_of, mix, uniform


@dataclass(frozen=True)
class PositionalEncodings:
    """(n, p) `positions`, where p may be 0, and then `noise` columns.

    `unsigned` says that a column of positions means the same with either sign.
    """

    positions: np.ndarray
    unsigned: bool
    noise: int

    @property
    def width(self) -> int:
        return self.positions.shape[1] + self.noise

    @property
    def redrawn(self) -> bool:
        """Whether the rows differ from step to step."""
        return self.unsigned or self.noise > 0

    def rows(self, nodes: np.ndarray, key: np.uint64 | None) -> np.ndarray:
        """(len(nodes), width) for the step with that key. Evaluation has none, and one draw."""
        positions = self.positions[nodes]
        if self.unsigned and key is not None:
            positions *= np.random.default_rng(key).choice([-1, 1], positions.shape[1])
        own = key_of() if key is None else key
        return np.hstack([positions, _noise(own, nodes.astype(np.int64), self.noise)])


@kernel
def _noise(key: np.uint64, nodes: np.ndarray, width: int) -> np.ndarray:
    """Uniform with variance 1, and the same for a node in whichever batch."""
    noise = np.empty((len(nodes), width), np.float32)
    for row, node in enumerate(nodes):
        for column in range(width):
            noise[row, column] = (uniform(mix(key, node), column) - 0.5) * np.sqrt(12)
    return noise
