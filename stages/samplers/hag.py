"""Full-batch training in which nodes share partial sums (Jia et al. 2020).

An operator is diag(left) (A + I) diag(right). Only the unweighted A is shared, so `right` goes on
the wires that leave a node and `left` on those that enter one.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from graphmill.kernels.block import Block, Operator, scaled
from graphmill.kernels.circuit import Circuit
from graphmill.kernels.pattern import Pattern
from graphmill.kernels.rows import select_rows
from graphmill.kernels.sparse import SparseMatrix
from graphmill.preprocess.hag import Hag
from graphmill.samplers import full
from graphmill.samplers.base import Batch
from graphmill.study.settings import ModelSettings, Need, SamplerSettings


class Settings(SamplerSettings):
    capacity: NonNegativeFloat = Field(
        default=0.25, description="The most intermediate sums, as a multiple of the node count."
    )

    takes_weights = False

    def needs(self, model: ModelSettings) -> dict[str, Need]:
        return {"hag": Need("hag", "shared_sources", {"capacity": self.capacity})}

    def objection(self, model: ModelSettings) -> str | None:
        if not model.hops():
            return "the model aggregates nothing while it trains"
        if model.aggregation() != "linear":
            return f"a HAG shares sums, and {model.aggregation()} aggregation is not one"
        return None


class Sampler(full.Sampler):
    @cached_property
    def only_batch(self) -> Batch:
        hag, targets = Hag(**self.scene.prepared["hag"]), self.scene.targets
        blocks = self.expander.field(targets, self.scene.hops, reused=True)
        shared = {block: with_hag(block, hag) for block in dict.fromkeys(blocks)}
        return Batch([shared[block] for block in blocks], targets)


@dataclass(frozen=True, eq=False, kw_only=True)
class HagBlock(Block):
    """A block that sums by another route: `wires` and `levels` are those of a `Circuit`."""

    wires: Pattern
    levels: np.ndarray
    _circuits: dict[tuple[Operator, torch.device], Circuit] = field(default_factory=dict)

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        if (operator, x.device) not in self._circuits:
            left, right, loops = self.factors(operator)
            count = int(self.levels[-2])
            ones = np.ones(max(count, len(self.wires.indices)), np.float32)
            left, right = np.r_[ones[:count], left], np.r_[right, ones[:count]]
            pattern, values = scaled(self.wires, ones, left, right, loops)
            matrix = SparseMatrix(pattern, torch.from_numpy(values).to(x.device))
            self._circuits[operator, x.device] = Circuit(matrix, self.levels)
        return self._circuits[operator, x.device] @ x


def with_hag(block: Block, hag: Hag) -> HagBlock:
    """A block of whole neighbourhoods, with the part of the graph's HAG that it needs."""
    count, sources = hag.intermediates, len(block.nodes)
    nodes = len(hag.indptr) - 1 - count
    needed = np.zeros(nodes + count, bool)
    outputs = rows = count + block.nodes[: block.destinations]
    for first, last in zip(hag.levels[-3::-1], hag.levels[-2:0:-1], strict=True):
        needed[hag.indices[select_rows(hag.indptr, rows)[1]]] = True
        rows = first + np.flatnonzero(needed[nodes + first : nodes + last])
    kept = np.flatnonzero(needed[nodes:])

    renamed = np.empty(nodes + count, np.int32)
    renamed[np.r_[block.nodes, nodes + kept]] = np.arange(sources + len(kept))
    indptr, entries = select_rows(hag.indptr, np.r_[kept, outputs])
    wires = Pattern(indptr, renamed[hag.indices[entries]], sources + len(kept))
    levels = np.r_[np.unique(np.searchsorted(kept, hag.levels[:-1])), wires.rows]
    plain = (block.pattern, block.nodes, block.edges, block.degrees)
    return HagBlock(*plain, reused=True, wires=wires, levels=levels)
