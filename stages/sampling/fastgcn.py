"""FastGCN: layer-wise importance sampling from one fixed distribution (Chen et al. 2018).

With Â the normalised adjacency matrix, each layer samples t nodes by one of two estimators:

unbiased: independent draws from the whole graph by q(u) ∝ ‖Â[:, u]‖², each weighted 1 / (t q).
          Self loops are exact.
authors:  distinct nodes among the layer's neighbours by q(u) ∝ ‖Â[:, u]‖, weighted 1 / (t q)
          with the whole graph's q. A self loop is kept only if its node is drawn.
"""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt
from torch import Tensor

from ..ops.cpu.draws import draw_with_replacement, draw_without_replacement
from ..settings.model import ModelSettings
from ..settings.sampler import AggregatingSettings
from ..settings.transform import Transform
from .base import BaseSampler, SamplerInput
from .block import Block, Operator


class Settings(AggregatingSettings):
    layer_size: PositiveInt = Field(default=2048, description="t, the sample size per layer.")
    estimator: Literal["unbiased", "authors"] = Field(
        default="unbiased", description="Follow the paper's equations, or the authors' code."
    )
    exact_first: bool = Field(
        default=True,
        description="Do not sample the first layer of a multi-layer network. For `gcn` and "
        "`sage`'s `gcn` without `residual`, its aggregation is then precomputed.",
    )

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        transforms = {"norms": Transform("precompute", "column_norms", {})}
        has_raw_input = model.uses_raw_features() and not (model.residual or model.input_layer)
        if self.exact_first and model.depth > 1 and model.operator() and has_raw_input:
            options = {"hops": 1, "operator": model.operator()}
            options |= model.model_dump(include={"unit_features", "residual"})
            transforms["features"] = Transform("precompute", "propagation", options)
        return transforms


class AggregatedBlock(Block):
    """A first-layer block without edges, for features whose aggregation is precomputed."""

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        return x


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        exponent = 1 if settings.estimator == "unbiased" else 0.5
        weights = sampler_input.transformed["norms"]["squares"] ** exponent
        self.q = weights / weights.sum()
        self._cumulative = np.cumsum(self.q)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        if self.settings.exact_first and 0 < distance == self.input.hops - 1:
            if "features" not in self.input.transformed:
                return self.expander.unsampled(nodes)
            indptr = np.zeros(len(nodes) + 1, np.int64)
            empty_block = self.expander.block(nodes, indptr, np.empty(0, np.int64))
            return AggregatedBlock.from_block(empty_block, adjacency=None)
        full_block = self.expander.unsampled(nodes)
        sources = full_block.nodes.numpy()
        size = self.settings.layer_size
        q = self.q[sources]
        if self.settings.estimator == "unbiased":
            drawn_nodes = np.sort(draw_with_replacement(self._cumulative, size, key))
            counts = drawn_nodes.searchsorted(sources, "right") - drawn_nodes.searchsorted(sources)
            return self.expander.keep_sources(full_block, counts / (size * q))
        importance = draw_without_replacement(q, size, key) / (min(size, len(q)) * q)
        return self.expander.keep_sources(full_block, importance, loops=importance[: len(nodes)])
