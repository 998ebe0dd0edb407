"""Cluster-GCN: each step trains on the subgraph of a few parts of the graph (Chiang et al. 2019).

The edges between the parts of a batch are restored, and degrees are those within the batch.
"""

import numpy as np
from pydantic import Field, PositiveInt

from graphmill.samplers.base import BaseSampler, Batch, Scene
from graphmill.study.settings import ModelSettings, Need, SamplerSettings


class Settings(SamplerSettings):
    parts: PositiveInt | None = Field(
        default=None,
        description="p, the parts to cut the graph into. `null` is one per 250 nodes, and at "
        "least 32.",
    )
    batch_parts: PositiveInt = Field(
        default=8, description="q, the parts in a batch. 1 is the vanilla scheme."
    )

    def needs(self, model: ModelSettings) -> dict[str, Need]:
        return {"parts": Need("cluster", "metis", {"parts": self.parts})}


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, scene: Scene) -> None:
        super().__init__(settings, scene)
        parts = scene.prepared["parts"]["parts"]
        by_part = np.argsort(parts, kind="stable").astype(np.int32)
        # The first piece is the hidden nodes, whose part is -1.
        self.members = np.split(by_part, np.cumsum(np.bincount(parts + 1))[:-1])[1:]
        self.is_target = np.zeros(len(parts), bool)
        self.is_target[scene.targets] = True

    def groups(self, key: np.uint64) -> list[np.ndarray]:
        order, size = (
            np.random.default_rng(key).permutation(len(self.members)),
            self.settings.batch_parts,
        )
        groups = (
            np.concatenate([self.members[part] for part in order[start : start + size]])
            for start in range(0, len(order), size)
        )
        return [nodes for nodes in groups if self.is_target[nodes].any()]

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        targets, others = nodes[self.is_target[nodes]], nodes[~self.is_target[nodes]]
        if not self.scene.hops:
            return Batch([], targets)
        block = self.expander.induced(np.concatenate([targets, others]))
        return Batch([block] * (self.scene.hops - 1) + [block.top(len(targets))], targets)
