"""What a sampler is given and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..graph.record import Adjacency, FeatureMatrix
from ..ops.backend import HOST, NO_ACCELERATIONS, Accelerations
from ..ops.cpu.random import key_of
from ..storage.artifact import Arrays
from .block import Block
from .expansion import Expander
from .history import History

# The output of each transform, under the name by which the settings asked for it.
Transformed = Mapping[str, Arrays]


@dataclass(frozen=True)
class SamplerInput:
    """The graph that a sampler draws from, and what it draws for.

    seed_nodes:  (t,) the nodes that the task learns from
    hops:        the number of blocks in a batch
    graph_index: (n,) each node's graph, if the nodes of one graph must share a batch
    device:      where training runs. A sampler may make its blocks there, or on the host.
    history:     the database, if the nodes are its examples
    separate_relations: whether the model tells the database's keys apart
    """

    edges: Adjacency
    seed_nodes: np.ndarray
    hops: int
    transformed: Transformed
    features: FeatureMatrix
    graph_index: np.ndarray | None = None
    device: torch.device = HOST
    accelerations: Accelerations = NO_ACCELERATIONS
    history: History | None = None
    separate_relations: bool = False


@dataclass(frozen=True)
class Batch:
    """One block per hop, the input layer's first. The last one's destinations are `seed_nodes`.

    In a database, `timed_inputs` has the rows that the first layer reads, and their moments. A
    sampler that hides links gives the edges that are left as `masked`, with those links' keys.
    """

    blocks: list[Block]
    seed_nodes: np.ndarray
    timed_inputs: tuple[np.ndarray, np.ndarray] | None = None
    masked: tuple[Adjacency, np.ndarray] | None = None

    @property
    def inputs(self) -> torch.Tensor:
        """The nodes whose features the first layer reads."""
        if self.timed_inputs:
            return torch.from_numpy(self.timed_inputs[0])
        return self.blocks[0].nodes if self.blocks else torch.tensor(self.seed_nodes)

    @property
    def moments(self) -> np.ndarray | None:
        """When each of the `inputs` is seen, if they are rows of a database."""
        return self.timed_inputs[1] if self.timed_inputs else None


class BaseSampler:
    """Divides the seed nodes among the steps of an epoch, and makes each step's blocks.

    Both depend only on the key that it is given, and on what the sampler has learned.
    """

    # Whether evaluation runs on this sampler's batches, and not layer by layer.
    evaluates = False
    # Whether a group fixes the batch's seed nodes, so that a task cannot add to them.
    fixes_batch = False
    # Whether every step has the same batch.
    repeats_batch = False

    def __init__(self, settings: Any, sampler_input: SamplerInput) -> None:
        self.settings = settings
        self.input = sampler_input
        self.expander = self.neighbourhoods(settings, sampler_input)

    @staticmethod
    def neighbourhoods(settings: Any, sampler_input: SamplerInput) -> Expander:
        """The edges along which messages pass, in training and in evaluation."""
        return Expander(sampler_input.edges)

    def groups(self, key: np.uint64) -> list[np.ndarray]:
        """The nodes of each step of an epoch: by default the seed nodes, in shuffled batches."""
        random = np.random.default_rng(key)
        nodes = self.input.seed_nodes
        if self.input.graph_index is None:
            return np.array_split(random.permutation(nodes), self._steps(len(nodes)))
        graphs, graph_of_node = np.unique(self.input.graph_index[nodes], return_inverse=True)
        step_of_graph = random.permutation(len(graphs)) % self._steps(len(graphs))
        steps = step_of_graph[graph_of_node]
        by_step = nodes[np.argsort(steps, kind="stable")]
        return np.split(by_step, np.cumsum(np.bincount(steps))[:-1])

    def _steps(self, count: int) -> int:
        """The steps for `count` items. They share these evenly, as a small last batch is noisy."""
        return -(-count // self.settings.batch_size)

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        """The batch of one group: by default, hop by hop outwards from the seed nodes."""
        blocks: list[Block] = []
        for distance in range(self.input.hops):
            destinations = blocks[0].nodes.numpy() if blocks else nodes
            blocks.insert(0, self.hop(destinations, distance, key_of(key, distance)))
        return Batch(blocks, nodes)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        """The block into `nodes`, which are up to `distance` hops from the seed nodes."""
        return self.expander.whole(nodes)

    def extent(self) -> list[tuple[int, int]]:
        """The numbers of sources and entries in a step's blocks, if they grow with the graph."""
        return []

    def state(self) -> dict[str, torch.Tensor]:
        """The tensors that `learn` changes, not copied, for a checkpoint to save and overwrite."""
        return {}

    def learn(self, batch: Batch) -> None:
        """Take feedback from a batch. It is called after each backward pass."""

    def within(self, block: Block, seed_nodes: np.ndarray) -> Batch:
        """The batch that stays within a square block, whose first rows are the seed nodes."""
        blocks = [block] * (self.input.hops - 1) + [block.top(len(seed_nodes))]
        return Batch(blocks[: self.input.hops], seed_nodes)
