"""Full-graph message passing with each step's supervision links removed (Wang et al. 2024).

A held-out link is not in the graph when it is scored. Leaving a training link in would leak its
label, directly or through the degrees and the common neighbours.
"""

from functools import cached_property

import numpy as np
from pydantic import Field, PositiveInt

from ..graph.pairs import isin_sorted, pair_keys
from ..settings.sampler import SamplerSettings
from .base import BaseSampler, Batch
from .expansion import BlockBuilder


class Settings(SamplerSettings):
    parts: int = Field(
        default=5,
        ge=2,
        description="Minimum steps per epoch. Each step masks an equal share of the links.",
    )
    batch_size: PositiveInt = Field(default=8192, description="Maximum links masked per step.")

    hides_links = True


class Sampler(BaseSampler):
    """A sampler whose steps get links instead of nodes, as indices into the undirected `_links`."""

    fixes_batch = True

    @cached_property
    def _edge_links(self) -> np.ndarray:
        return pair_keys(self.input.edges.pairs(), ordered=False)

    @cached_property
    def _links(self) -> np.ndarray:
        return np.unique(self._edge_links)

    def node_batches(self, key: np.uint64) -> list[np.ndarray]:
        links = np.random.default_rng(key).permutation(len(self._links))
        return np.array_split(links, max(self.settings.parts, self._n_batches(len(links))))

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        masked_keys = self._links[np.sort(nodes)]
        edges = self.input.edges.keep(~isin_sorted(self._edge_links, masked_keys))
        all_nodes = np.arange(edges.n_nodes, dtype=np.int32)
        blocks = BlockBuilder(edges).receptive_field(all_nodes, self.input.hops)
        return Batch(blocks, all_nodes, masked_links=(edges, masked_keys))
