"""What a sampler is given and what it returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmill.graph.artifact import Arrays
from graphmill.graph.record import Relation
from graphmill.kernels.block import Block
from graphmill.kernels.expansion import Expander
from graphmill.kernels.random import key_of

# The arrays of each piece of preprocessing, under the name of the need that asked for it.
Prepared = Mapping[str, Arrays]


@dataclass(frozen=True)
class Scene:
    """The training view's edges, the (t,) nodes to learn from, and the sampler's preprocessing."""

    edges: Relation
    targets: np.ndarray
    hops: int
    prepared: Prepared


@dataclass(frozen=True)
class Batch:
    """One block per hop, the input layer's first. The last one's destinations are `targets`."""

    blocks: list[Block]
    targets: np.ndarray

    @property
    def inputs(self) -> np.ndarray:
        """The nodes whose features the first layer reads."""
        return self.blocks[0].nodes if self.blocks else self.targets


class BaseSampler:
    """A batch is a function of (seed, epoch, step), so any one can be made again by itself."""

    def __init__(self, settings: Any, scene: Scene) -> None:
        self.settings, self.scene = settings, scene
        self.expander = Expander(self.neighbourhoods(scene.edges, scene.prepared))

    @staticmethod
    def neighbourhoods(edges: Relation, prepared: Prepared) -> Relation:
        """The edges along which messages pass, in training and in evaluation."""
        return edges

    def groups(self, key: np.uint64) -> list[np.ndarray]:
        """The nodes of each step of an epoch: by default the targets, in shuffled batches."""
        shuffled = np.random.default_rng(key).permutation(self.scene.targets)
        # Of equal size, because a last batch of a few nodes makes a noisy step.
        return np.array_split(shuffled, -(-len(shuffled) // self.settings.batch_size))

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        raise NotImplementedError

    def epoch(self, seed: int, epoch: int) -> Iterator[Batch]:
        for step, nodes in enumerate(self.groups(key_of(seed, epoch))):
            yield self.batch(nodes, key_of(seed, epoch, step))

    def hop_by_hop(self, targets: np.ndarray, hop: Callable[[np.ndarray, int], Block]) -> Batch:
        """The batch in which `hop(nodes, k)` gives the block k hops below the targets."""
        blocks: list[Block] = []
        for distance in range(self.scene.hops):
            blocks.insert(0, hop(blocks[0].nodes if blocks else targets, distance))
        return Batch(blocks, targets)
