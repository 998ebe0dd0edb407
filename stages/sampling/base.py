"""What a sampler is given and what it returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from graphmill.graph.record import Adjacency, FeatureMatrix
from graphmill.ops.cpu.random import key_of
from graphmill.sampling.block import Block
from graphmill.sampling.expansion import Expander
from graphmill.storage.artifact import Arrays

# The arrays of each piece of preprocessing, under the name of the need that asked for it.
Transformed = Mapping[str, Arrays]
HOST = torch.device("cpu")


@dataclass(frozen=True)
class SamplerInput:
    """A view's edges and features, the (t,) nodes to learn from, and the preprocessing.

    `graph_index` (n,) has each node's graph, where a graph's nodes must share a batch.
    """

    edges: Adjacency
    targets: np.ndarray
    hops: int
    transformed: Transformed
    features: FeatureMatrix
    graph_index: np.ndarray | None = None
    device: torch.device = HOST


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
    """A batch is a function of (seed, epoch, step), and of what the sampler has learned."""

    # Whether evaluation runs on this sampler's batches, and not layer by layer.
    evaluates = False
    # Whether a group fixes the batch's targets, so that a task cannot add to them.
    closed = False

    def __init__(self, settings: Any, sampler_input: SamplerInput) -> None:
        self.settings, self.input = settings, sampler_input
        self.expander = self.neighbourhoods(settings, sampler_input)

    @staticmethod
    def neighbourhoods(settings: Any, sampler_input: SamplerInput) -> Expander:
        """The edges along which messages pass, in training and in evaluation."""
        return Expander(sampler_input.edges)

    def groups(self, key: np.uint64) -> list[np.ndarray]:
        """The nodes of each step of an epoch: by default the targets, in shuffled batches."""
        random, targets, graph_index = (
            np.random.default_rng(key),
            self.input.targets,
            self.input.graph_index,
        )
        if graph_index is None:
            return np.array_split(random.permutation(targets), self._steps(len(targets)))
        graphs, places = np.unique(graph_index[targets], return_inverse=True)
        steps = (random.permutation(len(graphs)) % self._steps(len(graphs)))[places]
        return np.split(
            targets[np.argsort(steps, kind="stable")], np.cumsum(np.bincount(steps))[:-1]
        )

    def _steps(self, count: int) -> int:
        """They are made equal, because a last batch of a few makes a noisy step."""
        return -(-count // self.settings.batch_size)

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        """The batch of one group: by default, hop by hop outwards from the targets."""
        blocks: list[Block] = []
        for distance in range(self.input.hops):
            destinations = blocks[0].nodes if blocks else nodes
            blocks.insert(0, self.hop(destinations, distance, key_of(key, distance)))
        return Batch(blocks, nodes)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        """The block into `nodes`, which are `distance` hops below the targets."""
        return self.expander.whole(nodes)

    def extent(self) -> list[tuple[int, int]]:
        """The sources and entries of a step's blocks, if they grow with the graph."""
        return []

    def state(self) -> dict[str, torch.Tensor]:
        """The very tensors that `learn` changes, for a checkpoint to save and to overwrite."""
        return {}

    def learn(self, batch: Batch) -> None:
        """Called after the backward pass on each batch."""

    def epoch(self, seed: int, epoch: int) -> Iterator[Batch]:
        for step, nodes in enumerate(self.groups(key_of(seed, epoch))):
            yield self.batch(nodes, key_of(seed, epoch, step))

    def within(self, block: Block, targets: np.ndarray) -> Batch:
        """The batch that stays within a square block, whose first rows are the targets."""
        blocks = [block] * (self.input.hops - 1) + [block.top(len(targets))]
        return Batch(blocks[: self.input.hops], targets)
