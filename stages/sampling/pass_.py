"""PASS: a policy gradient learns to sample the neighbours that lower the loss (Yoon et al. 2021).

Node i has a fixed set C_i of candidate neighbours. With learned W₁, W₂ and c = softmax(a),

    q(j | i) ∝ relu(c₁ x_i W₁ · x_j W₁ + c₂ x_i W₂ · x_j W₂ + c₃ / |C_i|)

It makes k independent draws and weights the distinct ones equally, which is biased on purpose. With
g_i the loss's gradient at i's first aggregate, the policy minimises mean_j (g_i · x_j) log q(j|i).
"""

from typing import cast

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ..ops.adam import Adam
from ..ops.backend import HOST
from ..ops.cpu.draws import uniform_subsets
from ..ops.cpu.jit import kernel
from ..ops.cpu.random import key_of, mix, uniform
from ..ops.dots import edge_dots
from ..ops.features import Features
from ..settings.sampler import ALL_NEIGHBOURS, FanoutSettings, LearnedSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block, ObservedBlock

MIN_SCORE = 1e-9  # keeps every candidate's probability positive


class Settings(FanoutSettings, LearnedSettings):
    candidates: PositiveInt = Field(default=32, description="Maximum candidates per node, |C_i|.")
    policy_width: PositiveInt = Field(default=8, description="Output dimension of W₁ and of W₂.")
    policy_rate: PositiveFloat = Field(default=0.01, description="Learning rate of the policy.")


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._features = Features(sampler_input.features, use_l1_norm=True, device=HOST)
        w = torch.empty(sampler_input.features.shape[1], 2 * settings.policy_width)
        self.w = nn.Parameter(nn.init.xavier_uniform_(w))
        self.a = nn.Parameter(torch.tensor([0.01, 0.01, 1]))
        self._optimiser = Adam([([self.w, self.a], 0.0)], settings.policy_rate)
        self._candidates_key = key_of(torch.initial_seed())

    def probabilities(self, nodes: np.ndarray) -> tuple[Block, Tensor]:
        """Return the block of all candidates, and the probability q of each of its edges."""
        indptr, edges = uniform_subsets(
            self.input.edges.indptr, nodes, self.settings.candidates, self._candidates_key
        )
        block = self.expander.block(nodes, indptr, edges)
        sizes = block.csr.indptr.diff()
        rows = torch.repeat_interleave(sizes)
        c = self.a.softmax(0)
        z = self._features.rows(block.nodes) @ self.w
        z_dst = z[: len(nodes)] * c[:2].repeat_interleave(self.settings.policy_width)
        scores = (edge_dots(block.csr, z_dst, z) + c[2] / sizes[rows]).relu() + MIN_SCORE
        totals = scores.new_zeros(len(nodes)).index_add(0, rows, scores)
        return block, scores / totals.index_select(0, rows)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        candidates, q = self.probabilities(nodes)
        indptr = candidates.csr.arrays.indptr
        degrees = self.input.edges.indptr[nodes + 1] - self.input.edges.indptr[nodes]
        n_draws = self.settings.fanout_at(distance)
        importance = _draw(
            indptr, q.detach().numpy(), nodes.astype(np.int32), degrees, n_draws, key
        )
        block = self.expander.thinned(nodes, indptr, candidates.edges.numpy(), importance)
        return ObservedBlock.from_block(block, draw=q[torch.from_numpy(importance > 0)])

    def state(self) -> dict[str, Tensor]:
        return {"w": self.w.detach(), "a": self.a.detach()} | self._optimiser.state()

    def learn(self, batch: Batch) -> None:
        block = cast(ObservedBlock, batch.blocks[0])
        q: Tensor = block.draw
        sizes = block.csr.indptr.diff()
        cost = edge_dots(block.csr, block.gradients_on_host(), block.messages_on_host())
        if cost.isfinite().all():
            self._optimiser.zero_grad()
            (cost * q.log() / sizes.repeat_interleave(sizes)).sum().backward()
            self._optimiser.step()


@kernel
def _draw(
    indptr: np.ndarray,
    q: np.ndarray,
    nodes: np.ndarray,
    degrees: np.ndarray,
    n_draws: int,
    key: np.uint64,
) -> np.ndarray:
    """Return edge weights (nnz,): degree / number of distinct draws if sampled, and else 0."""
    importance = np.zeros(len(q), np.float32)
    for row, node in enumerate(nodes):
        first = indptr[row]
        last = indptr[row + 1]
        if n_draws >= ALL_NEIGHBOURS:
            importance[first:last] = 1
        else:
            for draw in range(n_draws if last > first else 0):
                remaining_mass = uniform(mix(key, node), draw) - q[first]
                edge = first
                while remaining_mass >= 0 and edge + 1 < last:
                    edge += 1
                    remaining_mass -= q[edge]
                importance[edge] = 1
        scale = degrees[row] / importance[first:last].sum()
        for edge in range(first, last):
            importance[edge] *= scale
    return importance
