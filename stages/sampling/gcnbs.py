"""GCN-BS: each node is a bandit that learns which neighbours to sample (Liu et al. 2020).

Node v samples k distinct neighbours in proportion to q_u = (1 − η) softmax(θ_v)_u + η / d_v, and
weights them by their inverse inclusion probabilities, which is unbiased. The reward is the negative
gradient of the estimator's variance in q_u: r_u = (α_vu ‖h_u‖ / q_u)², for aggregation weights α.
θ is updated as in EXP3 until all rewards are equal, at the minimum-variance solution q ∝ α ‖h‖.
"""

from typing import cast

import numpy as np
import torch
from pydantic import Field, PositiveFloat

from ..ops.cpu.draws import pps_sample_weights
from ..ops.cpu.jit import kernel
from ..ops.cpu.rows import select_rows
from ..settings.sampler import FanoutSettings, LearnedSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block, ObservedBlock


class Settings(FanoutSettings, LearnedSettings):
    exploration: float = Field(
        default=0.4, gt=0, le=1, description="η, the weight of the uniform distribution in q."
    )
    policy_rate: PositiveFloat = Field(default=0.1, description="δ, the learning rate of θ.")


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self.theta = np.zeros(len(sampler_input.edges.indices), np.float32)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        indptr, edges = select_rows(self.input.edges.indptr, nodes)
        q = _probabilities(indptr, self.theta[edges], self.settings.exploration)
        importance = pps_sample_weights(indptr, q, nodes, self.settings.fanout_at(distance), key)
        block = self.expander.thinned(nodes, indptr, edges, importance)
        return ObservedBlock.from_block(block, draw=np.diff(indptr))  # the degrees before sampling

    def state(self) -> dict[str, torch.Tensor]:
        return {"theta": torch.from_numpy(self.theta)}

    def learn(self, batch: Batch) -> None:
        for block in cast(list[ObservedBlock], batch.blocks):
            indptr, indices, _ = block.csr.arrays
            message_norms = block.messages_on_host().norm(dim=1).numpy()[indices]
            _add_rewards(
                indptr,
                block.edges.numpy(),
                cast(torch.Tensor, block.importance).numpy(),
                block.coefficients(block.operator).numpy() * message_norms,
                block.draw,
                self.settings.policy_rate,
                self.theta,
            )


@kernel
def _probabilities(indptr: np.ndarray, theta: np.ndarray, exploration: float) -> np.ndarray:
    q = np.empty(len(theta))
    for row in range(len(indptr) - 1):
        first = indptr[row]
        last = indptr[row + 1]
        max_theta = np.float32(-np.inf)
        total = 0.0
        for edge in range(first, last):
            max_theta = max(max_theta, theta[edge])
        for edge in range(first, last):
            q[edge] = np.exp(theta[edge] - max_theta)
            total += q[edge]
        for edge in range(first, last):
            q[edge] = (1 - exploration) * q[edge] / total + exploration / (last - first)
    return q


@kernel
def _add_rewards(
    indptr: np.ndarray,
    edges: np.ndarray,
    importance: np.ndarray,
    norms: np.ndarray,
    degrees: np.ndarray,
    learning_rate: float,
    theta: np.ndarray,
) -> None:
    """Add each sampled edge's reward to θ. `norms` holds each edge's α ‖h‖.

    Rewards are divided by their row's mean, so that one learning rate suits any scale of h.
    """
    for row in range(len(indptr) - 1):
        first = indptr[row]
        last = indptr[row + 1]
        total = 0.0
        for edge in range(first, last):
            total += np.float64(norms[edge] * importance[edge]) ** 2
        if last - first < degrees[row] and 0 < total < np.inf:
            for edge in range(first, last):
                reward = np.float64(norms[edge] * importance[edge]) ** 2 * (last - first) / total
                # EXP3 divides by the sampling probability, here relative to uniform sampling.
                inverse_probability = importance[edge] * (last - first) / degrees[row]
                theta[edges[edge]] += min(1.0, learning_rate * reward * inverse_probability)
