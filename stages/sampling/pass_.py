"""PASS: a policy learns to draw the neighbours that lower the loss (Yoon et al. 2021).

Among a fixed set C_i of candidate neighbours, with c = softmax(a),

    q(j | i) ∝ relu(c₁ x_i W₁ · x_j W₁ + c₂ x_i W₂ · x_j W₂ + c₃ / |C_i|)

Node i makes k independent draws, and the distinct ones count alike. That is biased on purpose. With
g_i the loss's gradient in i's first aggregate, the policy descends mean_j (g_i · x_j) log q(j | i).
"""

from typing import cast

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ..ops.adam import Adam
from ..ops.backend import HOST
from ..ops.cpu.draws import uniform_subsets
from ..ops.cpu.entries import entry_dots
from ..ops.cpu.jit import kernel
from ..ops.cpu.random import key_of, mix, uniform
from ..ops.features import Features
from ..settings.sampler import ALL_NEIGHBOURS, FanoutSettings, LearnedSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block
from .observed import ObservedBlock

FLOOR = 1e-9  # keeps every candidate possible


class Settings(FanoutSettings, LearnedSettings):
    candidates: PositiveInt = Field(default=32, description="The most neighbours in C_i.")
    policy_width: PositiveInt = Field(default=8, description="The columns of W₁ and of W₂.")
    policy_rate: PositiveFloat = Field(default=0.01, description="Adam's step size for the policy.")


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._features = Features(sampler_input.features, unit=True, device=HOST)
        w = torch.empty(sampler_input.features.shape[1], 2 * settings.policy_width)
        self.w = nn.Parameter(nn.init.xavier_uniform_(w))
        self.a = nn.Parameter(torch.tensor([0.01, 0.01, 1]))
        self._optimiser = Adam([([self.w, self.a], 0.0)], settings.policy_rate)
        self._candidates_key = key_of(torch.initial_seed())

    def chances(self, nodes: np.ndarray) -> tuple[Block, Tensor]:
        """The block of all candidates, and q (m,) at its entries."""
        indptr, edges = uniform_subsets(
            self.input.edges.indptr, nodes, self.settings.candidates, self._candidates_key
        )
        block = self.expander.block(nodes, indptr, edges)
        sizes = block.csr.indptr.diff()
        rows = torch.repeat_interleave(sizes)
        c = self.a.softmax(0)
        z = self._features.rows(block.nodes) @ self.w
        weighted = z[: len(nodes)] * c[:2].repeat_interleave(self.settings.policy_width)
        scores = (entry_dots(block.csr, weighted, z) + c[2] / sizes[rows]).relu() + FLOOR
        totals = scores.new_zeros(len(nodes)).index_add(0, rows, scores)
        return block, scores / totals.index_select(0, rows)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        candidates, q = self.chances(nodes)
        indptr = candidates.csr.arrays.indptr
        degrees = self.input.edges.indptr[nodes + 1] - self.input.edges.indptr[nodes]
        draws = self.settings.fanout_at(distance)
        corrections = _draw(indptr, q.detach().numpy(), nodes.astype(np.int32), degrees, draws, key)
        block = self.expander.thinned(nodes, indptr, candidates.edges.numpy(), corrections)
        return ObservedBlock.of(block, draw=q[torch.from_numpy(corrections > 0)])

    def state(self) -> dict[str, Tensor]:
        return {"w": self.w.detach(), "a": self.a.detach()} | self._optimiser.state()

    def learn(self, batch: Batch) -> None:
        block = cast(ObservedBlock, batch.blocks[0])
        q: Tensor = block.draw
        sizes = block.csr.indptr.diff()
        harm = entry_dots(block.csr, block.gradients_on_host(), block.messages_on_host())
        if harm.isfinite().all():
            self._optimiser.zero_grad()
            (harm * q.log() / sizes.repeat_interleave(sizes)).sum().backward()
            self._optimiser.step()


@kernel
def _draw(
    indptr: np.ndarray,
    q: np.ndarray,
    nodes: np.ndarray,
    degrees: np.ndarray,
    draws: int,
    key: np.uint64,
) -> np.ndarray:
    """(m,): the degree over the number of distinct draws for an entry drawn, and else 0."""
    corrections = np.zeros(len(q), np.float32)
    for row, node in enumerate(nodes):
        first = indptr[row]
        last = indptr[row + 1]
        if draws >= ALL_NEIGHBOURS:
            corrections[first:last] = 1
        else:
            for draw in range(draws if last > first else 0):
                left = uniform(mix(key, node), draw) - q[first]
                entry = first
                while left >= 0 and entry + 1 < last:
                    entry += 1
                    left -= q[entry]
                corrections[entry] = 1
        scale = degrees[row] / corrections[first:last].sum()
        for entry in range(first, last):
            corrections[entry] *= scale
    return corrections
