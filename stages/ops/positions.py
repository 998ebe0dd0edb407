"""Positional encodings and random features, which a model appends to the node features."""

from dataclasses import dataclass

import numpy as np

from .cpu.jit import kernel
from .cpu.random import key_of, mix, uniform


@dataclass(frozen=True)
class PositionalEncodings:
    """The columns to append: the positions, and then the noise.

    positions: (n, p) float32, where p may be 0
    unsigned:  whether a column's sign is arbitrary, as an eigenvector's is; training then flips it
    noise:     the number of random columns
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
        """(len(nodes), width) for the step with that key. Without a key the draw is fixed."""
        positions = self.positions[nodes]
        if self.unsigned and key is not None:
            positions *= np.random.default_rng(key).choice([-1, 1], positions.shape[1])
        noise_key = key_of() if key is None else key
        return np.hstack([positions, _noise(noise_key, nodes.astype(np.int64), self.noise)])


@kernel
def _noise(key: np.uint64, nodes: np.ndarray, width: int) -> np.ndarray:
    """(len(nodes), width), uniform with variance 1. A row depends on the key and its node alone."""
    noise = np.empty((len(nodes), width), np.float32)
    for row, node in enumerate(nodes):
        for column in range(width):
            noise[row, column] = (uniform(mix(key, node), column) - 0.5) * np.sqrt(12)
    return noise
