"""Positional encodings and random features, which a model appends to the node features."""

from dataclasses import dataclass

import numpy as np

from .cpu.jit import kernel
from .cpu.random import key_of, mix, uniform


@dataclass(frozen=True)
class PositionalEncodings:
    """Extra feature columns: positional encodings, followed by random features.

    positions: (n, p) float32, where p may be 0
    unsigned:  whether a column's sign is arbitrary, as in eigenvectors; training flips it at random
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
        """Whether the encodings change between training steps."""
        return self.unsigned or self.noise > 0

    def rows(self, nodes: np.ndarray, key: np.uint64 | None) -> np.ndarray:
        """Return (len(nodes), width) encodings for a step's PRNG key, or fixed ones for None."""
        positions = self.positions[nodes]
        if self.unsigned and key is not None:
            positions *= np.random.default_rng(key).choice([-1, 1], positions.shape[1])
        noise_key = key_of() if key is None else key
        return np.hstack([positions, _noise(noise_key, nodes.astype(np.int64), self.noise)])


@kernel
def _noise(key: np.uint64, nodes: np.ndarray, width: int) -> np.ndarray:
    """Draw (len(nodes), width) uniform noise of variance 1, a function of the key and the node."""
    noise = np.empty((len(nodes), width), np.float32)
    for row, node in enumerate(nodes):
        for column in range(width):
            noise[row, column] = (uniform(mix(key, node), column) - 0.5) * np.sqrt(12)
    return noise
