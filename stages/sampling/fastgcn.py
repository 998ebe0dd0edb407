"""FastGCN: each layer draws its nodes from one fixed distribution (Chen et al. 2018).

unbiased: t independent draws from the whole graph by q(u) ∝ ‖Â[:, u]‖², each weighted 1 / (t q).
          Self loops are exact.
authors:  t distinct nodes among the layer's neighbours by q(u) ∝ ‖Â[:, u]‖, weighted 1 / (t q)
          with the whole graph's q. A self loop is kept only if its node is drawn.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from ..ops.csr import CSR
from ..settings.model import ModelSettings
from ..settings.sampler import AggregatingSettings
from ..settings.transform import Transform
from .base import BaseSampler, SamplerInput
from .block import Block, Operator
from .layerwise import draw_distinct, draw_repeatedly, keep_sources


class Settings(AggregatingSettings):
    layer_size: PositiveInt = Field(default=2048, description="t, the nodes drawn for a layer.")
    estimator: Literal["unbiased", "authors"] = Field(
        default="unbiased", description="The paper's equations, or what its code does."
    )
    exact_first: bool = Field(
        default=True,
        description="Do not sample the input layer of a network that has several. For `gcn` and "
        "`sage`'s `gcn` without `residual`, its aggregation is then precomputed.",
    )

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        transforms = {"norms": Transform("precompute", "column_norms", {})}
        one_product = (
            model.operator() and model.plain_inputs() and not (model.residual or model.input_layer)
        )
        if self.exact_first and model.depth > 1 and one_product:
            options = {"hops": 1, "operator": model.operator()}
            options |= model.model_dump(include={"unit_features", "residual"})
            transforms["features"] = Transform("precompute", "propagation", options)
        return transforms


class AggregatedBlock(Block):
    """The input hop, over features that already hold its result."""

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        return x


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        exponent = 1 if settings.estimator == "unbiased" else 0.5
        chances = sampler_input.transformed["norms"]["squares"] ** exponent
        self.q = chances / chances.sum()
        self._cumulative = np.cumsum(self.q)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        if self.settings.exact_first and 0 < distance == self.input.hops - 1:
            return self._exact(nodes)
        whole = self.expander.whole(nodes)
        sources = whole.nodes.numpy()
        size = self.settings.layer_size
        q = self.q[sources]
        if self.settings.estimator == "unbiased":
            drawn = np.sort(draw_repeatedly(self._cumulative, size, key))
            times = drawn.searchsorted(sources, "right") - drawn.searchsorted(sources)
            return keep_sources(self.expander, whole, times / (size * q))
        corrections = draw_distinct(q, size, key) / (min(size, len(q)) * q)
        return keep_sources(self.expander, whole, corrections, loops=corrections[: len(nodes)])

    def _exact(self, nodes: np.ndarray) -> Block:
        if "features" not in self.input.transformed:
            return self.expander.whole(nodes)
        empty = CSR.from_numpy(
            np.zeros(len(nodes) + 1, np.int64), np.empty(0, np.int32), len(nodes)
        )
        return AggregatedBlock(
            empty,
            nodes=torch.from_numpy(nodes),
            edges=torch.empty(0, dtype=torch.int64),
            degrees=torch.from_numpy(self.input.edges.weighted_degrees[nodes]),
        )
