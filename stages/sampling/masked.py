"""The whole graph, less the links that the step learns from (Wang et al. 2024).

A held-out link is no edge when it is scored. A training link that stayed one would teach a model
to look for the link itself, or for its trace in the degrees and the common neighbours.
"""

from functools import cached_property

import numpy as np
from pydantic import Field, PositiveInt

from ..graph.pairs import among, pair_keys
from ..settings.sampler import SamplerSettings
from .base import BaseSampler, Batch
from .expansion import Expander


class Settings(SamplerSettings):
    parts: int = Field(
        default=5,
        ge=2,
        description="A step hides one in so many links. An epoch has that many steps.",
    )
    batch_size: PositiveInt = Field(default=8192, description="The most links that a step hides.")

    hides_links = True


class Sampler(BaseSampler):
    """A group is some links, by their positions in `_keys`. Both directions of a pair are one."""

    fixes_batch = True

    @cached_property
    def _edge_keys(self) -> np.ndarray:
        return pair_keys(self.input.edges.pairs(), ordered=False)

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.unique(self._edge_keys)

    def groups(self, key: np.uint64) -> list[np.ndarray]:
        links = np.random.default_rng(key).permutation(len(self._keys))
        return np.array_split(links, max(self.settings.parts, self._steps(len(links))))

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        hidden = self._keys[np.sort(nodes)]
        edges = self.input.edges.keep(~among(self._edge_keys, hidden))
        everyone = np.arange(edges.node_count, dtype=np.int32)
        blocks = Expander(edges).receptive_field(everyone, self.input.hops)
        return Batch(blocks, everyone, masked=(edges, hidden))
