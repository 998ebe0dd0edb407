"""GCN-BS: each node is a bandit that learns which neighbours to draw (Liu et al. 2020).

Node v keeps k distinct neighbours, in proportion to q_u = (1 − η) softmax(θ_v)_u + η / d_v, and
weights them by their inverse inclusion probabilities, which is unbiased. The variance of its sum
falls with q_u at the rate r_u = (α_vu ‖h_u‖ / q_u)², which is the reward. θ grows with it as in
EXP3, until all rewards are equal: q ∝ α ‖h‖, the distribution of least variance.
"""

from typing import cast

import numpy as np
import torch
from pydantic import Field, PositiveFloat

from ..ops.cpu.draws import proportional_subsets
from ..ops.cpu.jit import kernel
from ..ops.cpu.rows import select_rows
from ..settings.sampler import FanoutSettings, LearnedSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block
from .observed import ObservedBlock


class Settings(FanoutSettings, LearnedSettings):
    exploration: float = Field(
        default=0.4, gt=0, le=1, description="η, the share of q that stays uniform."
    )
    policy_rate: PositiveFloat = Field(default=0.1, description="δ, the step size for θ.")


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self.theta = np.zeros(len(sampler_input.edges.indices), np.float32)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        indptr, edges = select_rows(self.input.edges.indptr, nodes)
        q = _chances(indptr, self.theta[edges], self.settings.exploration)
        corrections = proportional_subsets(indptr, q, nodes, self.settings.fanout_at(distance), key)
        block = self.expander.thinned(nodes, indptr, edges, corrections)
        return ObservedBlock.of(block, draw=np.diff(indptr))  # the degrees that it drew from

    def state(self) -> dict[str, torch.Tensor]:
        return {"theta": torch.from_numpy(self.theta)}

    def learn(self, batch: Batch) -> None:
        for block in cast(list[ObservedBlock], batch.blocks):
            indptr, indices, _ = block.csr.arrays
            lengths = block.messages_on_host().norm(dim=1).numpy()[indices]
            _reward(
                indptr,
                block.edges.numpy(),
                cast(torch.Tensor, block.corrections).numpy(),
                block.coefficients(block.operator).numpy() * lengths,
                block.draw,
                self.settings.policy_rate,
                self.theta,
            )


@kernel
def _chances(indptr: np.ndarray, theta: np.ndarray, exploration: float) -> np.ndarray:
    q = np.empty(len(theta))
    for row in range(len(indptr) - 1):
        first = indptr[row]
        last = indptr[row + 1]
        peak = np.float32(-np.inf)
        total = 0.0
        for entry in range(first, last):
            peak = max(peak, theta[entry])
        for entry in range(first, last):
            q[entry] = np.exp(theta[entry] - peak)
            total += q[entry]
        for entry in range(first, last):
            q[entry] = (1 - exploration) * q[entry] / total + exploration / (last - first)
    return q


@kernel
def _reward(
    indptr: np.ndarray,
    edges: np.ndarray,
    corrections: np.ndarray,
    sizes: np.ndarray,
    degrees: np.ndarray,
    rate: float,
    theta: np.ndarray,
) -> None:
    """Add each drawn edge's reward to θ. `sizes` holds α ‖h‖ for each.

    Rewards count relative to their row's mean, so that one rate suits any scale of h.
    """
    for row in range(len(indptr) - 1):
        first = indptr[row]
        last = indptr[row + 1]
        total = 0.0
        for entry in range(first, last):
            total += np.float64(sizes[entry] * corrections[entry]) ** 2
        if last - first < degrees[row] and 0 < total < np.inf:
            for entry in range(first, last):
                reward = np.float64(sizes[entry] * corrections[entry]) ** 2 * (last - first) / total
                # EXP3 divides by the chance of the draw; here that is relative to a uniform one.
                surprise = corrections[entry] * (last - first) / degrees[row]
                theta[edges[entry]] += min(1.0, rate * reward * surprise)
