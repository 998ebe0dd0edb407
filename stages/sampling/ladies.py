"""LADIES: layer-dependent importance sampling among a layer's neighbours (Zou et al. 2019).

With P = D̃⁻¹ (A + I) and the targets V, a source has probability p(u) ∝ Σ_{v ∈ V} P[v, u]².
V is always kept, and t nodes are sampled in addition, in one of two ways (`estimator`):

unbiased: with inclusion probabilities π = min(1, c p), where c gives Σ π = t, and weights 1 / π.
authors:  without replacement by p. All nodes are weighted 1 / p, and rows are then renormalised.
"""

from dataclasses import replace
from typing import Literal, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ..ops.cpu.draws import draw_without_replacement, pps_sample_weights
from ..ops.sparse import column_squares
from ..settings.sampler import AggregatingSettings
from .base import BaseSampler
from .block import Block, Operator

P = Operator("mean", loops=True)


class Settings(AggregatingSettings):
    layer_size: PositiveInt = Field(default=2048, description="t, the sample size per layer.")
    estimator: Literal["unbiased", "authors"] = Field(
        default="authors", description="Use exact inclusion probabilities, or the authors' code."
    )


class Sampler(BaseSampler):
    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        full_block = self.expander.unsampled(nodes)
        size = self.settings.layer_size
        n_dst = len(nodes)
        p = column_squares(full_block.matrix(P))
        if self.settings.estimator == "unbiased":
            one_row = np.array([0, len(p) - n_dst])
            importance = pps_sample_weights(one_row, p[n_dst:], np.zeros(1), size, key)
            return self.expander.keep_sources(full_block, np.r_[np.ones(n_dst), importance])
        is_sampled = draw_without_replacement(p, size, key)
        is_sampled[:n_dst] = True
        importance = np.divide(p.mean(), p, out=np.zeros_like(p), where=is_sampled)
        block = self.expander.keep_sources(full_block, importance, importance[:n_dst])
        # Rescale the importance weights so that each row of P sums to 1.
        scale = 1 / block.matrix(P).apply(torch.ones(block.csr.n_columns, 1)).numpy().ravel()
        edge_scale = np.repeat(scale, np.diff(block.csr.arrays.indptr))
        edge_weights = torch.from_numpy(cast(Tensor, block.importance).numpy() * edge_scale)
        loops = torch.from_numpy(cast(Tensor, block.loops).numpy() * scale)
        return replace(block, importance=edge_weights, loops=loops)
