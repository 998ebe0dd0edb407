"""AS-GCN: adaptive layer-wise sampling that learns to reduce its variance (Huang et al. 2018).

For targets V with mean features x̄, and c_u = ‖Â[V, u]‖, it draws t sources independently from

    q(u) ∝ c_u (elu(a · x_u + b · x̄) + 1) (elu(a · x_u) + 1)

and weights each by 1 / (t q), which is unbiased. The variance of the output layer's aggregates is
Σ_u c_u² ‖h_u‖² / q(u) up to a constant, and each step updates a and b to reduce its logarithm.
The paper's relu is replaced by elu, because one bad step could leave a relu permanently dead.
"""

from typing import cast

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import elu

from ..ops.adam import Adam
from ..ops.backend import HOST
from ..ops.cpu.draws import draw_with_replacement
from ..ops.features import Features
from ..ops.sparse import column_squares
from ..settings.sampler import LearnedSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block, ObservedBlock, Operator


class Settings(LearnedSettings):
    layer_size: PositiveInt = Field(default=2048, description="t, the number of draws per layer.")
    policy_rate: PositiveFloat = Field(default=0.01, description="Learning rate of a and b.")


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._features = Features(sampler_input.features, use_l1_norm=True, device=HOST)
        self.policy = torch.zeros(sampler_input.features.shape[1], 2, requires_grad=True)
        self._optimiser = Adam([([self.policy], 0.0)], settings.policy_rate)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        full_block = self.expander.unsampled(nodes)
        squares = column_squares(full_block.matrix(Operator("symmetric", loops=True)))  # c²
        a, b = (self._features.rows(full_block.nodes) @ self.policy).double().unbind(1)
        q = torch.from_numpy(squares).sqrt() * (elu(a + b[: len(nodes)].mean()) + 1) * (elu(a) + 1)
        q = q / q.sum()

        n_draws = self.settings.layer_size
        p = q.detach().numpy()
        counts = np.bincount(draw_with_replacement(np.cumsum(p), n_draws, key), minlength=len(q))
        importance = np.divide(counts, n_draws * p, out=np.zeros(len(q)), where=counts > 0)
        block = self.expander.keep_sources(full_block, importance)
        return ObservedBlock.from_block(
            block, draw=(full_block.nodes.numpy(), squares, q, importance)
        )

    def state(self) -> dict[str, Tensor]:
        return {"policy": self.policy.detach()} | self._optimiser.state()

    def learn(self, batch: Batch) -> None:
        block = cast(ObservedBlock, batch.blocks[-1])
        candidates, squares, q, importance = block.draw
        drawn_indices = np.flatnonzero(importance)
        nodes = block.nodes.numpy()
        _, rows, positions = np.intersect1d(nodes, candidates[drawn_indices], return_indices=True)
        drawn_indices = drawn_indices[positions]
        # With the importance weights, the sum over the draws estimates the sum over all candidates.
        terms = torch.from_numpy((squares * importance)[drawn_indices])
        variance = (terms * block.messages_on_host()[rows].square().sum(1) / q[drawn_indices]).sum()
        if 0 < variance < torch.inf:
            self._optimiser.zero_grad()
            variance.log().backward()
            self._optimiser.step()
