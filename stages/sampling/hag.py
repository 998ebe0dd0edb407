"""Full-batch training in which nodes share partial sums (Jia et al. 2020).

An operator is diag(left) (A + I) diag(right). Only the unweighted A is shared, so `right` goes on
the wires that leave a node and `left` on those that enter one.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from graphmill.graph.hag import Hag
from graphmill.ops.circuit import Circuit
from graphmill.ops.cpu.rows import select_rows
from graphmill.ops.csr import CSR
from graphmill.ops.sequences import Sequences, as_trie, side_by_side
from graphmill.ops.sparse import SparseMatrix
from graphmill.sampling import full
from graphmill.sampling.base import Batch
from graphmill.sampling.block import Block, Operator, scaled
from graphmill.settings.model import ModelSettings
from graphmill.settings.sampler import SamplerSettings
from graphmill.settings.transform import Transform


class Settings(SamplerSettings):
    capacity: NonNegativeFloat | Literal["auto"] = Field(
        default=0.25,
        description="The most merges, as a multiple of the node count. `auto` keeps those that "
        "pay in memory traffic at the model's width, which may be none.",
    )
    construction: Literal["sources", "consumers"] = Field(
        default="sources",
        description="Merge two sources for all their consumers (Jia et al.), or all the common "
        "sources of two consumers.",
    )

    takes_weights = False
    divisible = False

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        if model.aggregation() == "ordered":  # sharing every common prefix needs no search
            return {}
        width = {"width": model.width} if self.capacity == "auto" else {}
        return {
            "hag": Transform(
                "hag", f"shared_{self.construction}", {"capacity": self.capacity, **width}
            )
        }

    def incompatibility(self, model: ModelSettings) -> str | None:
        if model.aggregation() == "attention":
            return "a HAG shares sums, and attention gives each node its own coefficients"
        if model.aggregation() == "typed":
            return "a HAG shares one sum per node, and the model reads each type apart"
        if model.aggregation() in ("edgewise", "subgraph"):
            return "a HAG shares messages, and the model's differ by the receiver"
        return None if model.hops() else "the model aggregates nothing while it trains"


class Sampler(full.Sampler):
    @cached_property
    def only_batch(self) -> Batch:
        targets = self.input.targets
        blocks = self.expander.receptive_field(targets, self.input.hops, reused=True)
        shared = {block: self._shared(block) for block in dict.fromkeys(blocks)}
        return Batch([shared[block] for block in blocks], targets)

    def _shared(self, block: Block) -> Block:
        if "hag" in self.input.transformed:
            return with_hag(block, Hag(**self.input.transformed["hag"]))
        return PrefixBlock(block.csr, block.nodes, block.edges, block.degrees)


class PrefixBlock(Block):
    """A block whose sequences go through the prefixes that they have in common only once."""

    @cached_property
    def sequences(self) -> Sequences:
        return as_trie(side_by_side(self.csr, self.nodes, self.degrees))


@dataclass(frozen=True, eq=False, kw_only=True)
class HagBlock(Block):
    """A block that aggregates by another route: `wires` and `levels` are those of a `Circuit`."""

    wires: CSR
    levels: np.ndarray
    _circuits: dict[tuple[Operator, torch.device], Circuit] = field(default_factory=dict)

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        return self._circuit(operator, x.device) @ x

    def maximum(self, x: Tensor) -> Tensor:
        return self._circuit(Operator("sum"), x.device).maximum(x)

    def _circuit(self, operator: Operator, device: torch.device) -> Circuit:
        if (operator, device) not in self._circuits:
            left, right, loops = self.factors(operator)
            inner = np.ones(self.levels[-2], np.float32)
            ones = np.ones(len(self.wires.indices), np.float32)
            csr, values = scaled(self.wires, ones, np.r_[inner, left], np.r_[right, inner], loops)
            matrix = SparseMatrix(csr, torch.from_numpy(values).to(device))
            self._circuits[operator, device] = Circuit(matrix, self.levels)
        return self._circuits[operator, device]


def with_hag(block: Block, hag: Hag) -> Block:
    """A block of whole neighbourhoods, with the part of the graph's HAG that it needs."""
    count, sources = hag.intermediates, len(block.nodes)
    nodes = len(hag.indptr) - 1 - count
    needed = np.zeros(nodes + count, bool)
    outputs = rows = count + block.nodes[: block.destinations]
    for first, last in zip(hag.levels[-3::-1], hag.levels[-2:0:-1], strict=True):
        needed[hag.indices[select_rows(hag.indptr, rows)[1]]] = True
        rows = first + np.flatnonzero(needed[nodes + first : nodes + last])
    kept = np.flatnonzero(needed[nodes:])
    if not len(kept):
        return block

    renamed = np.empty(nodes + count, np.int32)
    renamed[np.r_[block.nodes, nodes + kept]] = np.arange(sources + len(kept))
    indptr, entries = select_rows(hag.indptr, np.r_[kept, outputs])
    wires = CSR(indptr, renamed[hag.indices[entries]], sources + len(kept))
    levels = np.r_[np.unique(np.searchsorted(kept, hag.levels[:-1])), wires.rows]
    plain = (block.csr, block.nodes, block.edges, block.degrees)
    return HagBlock(*plain, reused=True, wires=wires, levels=levels)
