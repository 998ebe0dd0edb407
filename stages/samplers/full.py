"""Full-batch training: one step per epoch, on the whole receptive field of the training nodes."""

from functools import cached_property

import numpy as np

from graphmill.samplers.base import BaseSampler, Batch
from graphmill.study.settings import SamplerSettings


class Settings(SamplerSettings):
    pass


class Sampler(BaseSampler):
    closed = True

    def groups(self, key: np.uint64) -> list[np.ndarray]:
        return [self.scene.targets]

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        return self.only_batch

    @cached_property
    def only_batch(self) -> Batch:
        targets = self.scene.targets
        return Batch(self.expander.field(targets, self.scene.hops, reused=True), targets)
