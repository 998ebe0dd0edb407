"""Mini-batches with whole neighbourhoods. In a collection, a batch is a few graphs."""

import numpy as np
from pydantic import Field, PositiveInt

from ..settings.sampler import BatchedSettings
from .base import BaseSampler, Batch


class Settings(BatchedSettings):
    batch_size: PositiveInt = Field(
        default=64, description="Seed nodes per step, at most. In a collection they are graphs."
    )


class Sampler(BaseSampler):
    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        return Batch(self.expander.receptive_field(nodes, self.input.hops), nodes)
