"""LADIES: each layer draws its nodes among the neighbours of the layer above (Zou et al. 2019).

With P = D̃⁻¹ (A + I) and V the layer above, p(u) ∝ Σ_{v ∈ V} P[v, u]².

unbiased: V stays, and t further nodes are kept with probability π = min(1, c p), weighted 1 / π.
authors:  V stays, beside t distinct nodes drawn by p. All are weighted 1 / p, and each row is then
          scaled to its true total.
"""

from dataclasses import replace
from typing import Literal, cast

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ..ops.cpu.draws import proportional_subsets
from ..settings.sampler import AggregatingSettings
from .base import BaseSampler
from .block import Block, Operator
from .layerwise import draw_distinct, keep_sources, source_squares

P = Operator("mean", loops=True)


class Settings(AggregatingSettings):
    layer_size: PositiveInt = Field(default=2048, description="t, the nodes drawn for a layer.")
    estimator: Literal["unbiased", "authors"] = Field(
        default="authors", description="Exact inclusion probabilities, or the authors' code."
    )


class Sampler(BaseSampler):
    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        whole = self.expander.whole(nodes)
        size = self.settings.layer_size
        above = len(nodes)
        p = source_squares(whole, P)
        if self.settings.estimator == "unbiased":
            one_row = np.array([0, len(p) - above])
            corrections = proportional_subsets(one_row, p[above:], np.zeros(1), size, key)
            return keep_sources(self.expander, whole, np.r_[np.ones(above), corrections])
        kept = draw_distinct(p, size, key)
        kept[:above] = True
        corrections = np.divide(p.mean(), p, out=np.zeros_like(p), where=kept)
        return _row_normalised(keep_sources(self.expander, whole, corrections, corrections[:above]))


def _row_normalised(block: Block) -> Block:
    """The block with its corrections scaled so that each row of P sums to 1."""
    sums = block.matrix(P).apply(torch.ones(block.csr.columns, 1))
    scale = 1 / sums.numpy().ravel()
    per_entry = np.repeat(scale, np.diff(block.csr.arrays.indptr))
    corrections = cast(Tensor, block.corrections).numpy() * per_entry
    loops = cast(Tensor, block.loops).numpy() * scale
    return replace(block, corrections=torch.from_numpy(corrections), loops=torch.from_numpy(loops))
