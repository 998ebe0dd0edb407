"""shaDow-GNN: each seed node gets its own small subgraph, whatever the depth (Zeng et al. 2021).

A batch is the disjoint union of these subgraphs. Evaluation uses them too.
"""

from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from ..ops.cpu.rows import select_rows
from ..settings.model import ModelSettings
from ..settings.sampler import AggregatingSettings
from ..settings.transform import Transform
from .base import BaseSampler, Batch


class Settings(AggregatingSettings):
    scope: Literal["ppr", "khop"] = Field(
        default="ppr", description="Select by personalised PageRank, or sample a k-hop subgraph."
    )
    size: PositiveInt = Field(default=20, description="For `ppr`: nodes besides the seed node.")
    teleport: float = Field(
        default=0.15, gt=0, lt=1, description="For `ppr`: teleport probability of the lazy walk."
    )
    tolerance: PositiveFloat = Field(
        default=1e-4, description="For `ppr`: ε, the push threshold on residual / degree."
    )
    fanout: list[PositiveInt] = Field(
        default=[5, 3], min_length=1, description="For `khop`: neighbours per node at each hop."
    )

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        keys = {"fanout"} if self.scope == "khop" else {"size", "teleport", "tolerance"}
        options = self.model_dump(include=keys)
        return {"scopes": Transform("precompute", self.scope, options, per_view=True)}


class Sampler(BaseSampler):
    evaluates = True

    def batch(self, nodes: np.ndarray, key: np.uint64) -> Batch:
        scopes = self.input.transformed["scopes"]
        indptr, nonzeros = select_rows(scopes["indptr"], nodes)
        members = np.r_[nodes, scopes["indices"][nonzeros]]
        subgraph_ids = np.arange(len(nodes))
        subgraphs = np.r_[subgraph_ids, np.repeat(subgraph_ids, np.diff(indptr))]
        return self.subgraph_batch(self.expander.induced(members, subgraphs), nodes)
