"""Full-batch training in which nodes share partial sums (Jia et al. 2020).

An operator is diag(left) (A + I) diag(right). Only the unweighted A is shared, so `right` goes on
the wires that leave a node and `left` on those that enter one.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from graphmill.graph.hag import Hag
from graphmill.ops.backend import NO_ACCELERATIONS, Accelerations
from graphmill.ops.circuit import Circuit
from graphmill.ops.cpu.rows import select_rows
from graphmill.ops.csr import CSR
from graphmill.ops.normalise import normalised
from graphmill.ops.sequences import Sequences, separate_sequences, share_prefixes
from graphmill.ops.sparse import SparseMatrix
from graphmill.sampling import full
from graphmill.sampling.base import Batch
from graphmill.sampling.block import Block, Operator
from graphmill.settings.model import ModelSettings
from graphmill.settings.sampler import SharingSettings
from graphmill.settings.transform import Transform


class Settings(SharingSettings):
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

    def transforms(self, model: ModelSettings) -> dict[str, Transform]:
        if model.aggregation() == "ordered":  # sharing every common prefix needs no search
            return {}
        options: dict[str, object] = {"capacity": self.capacity}
        if self.capacity == "auto":
            options["width"] = model.width
        return {"hag": Transform("hag", f"shared_{self.construction}", options)}


class Sampler(full.Sampler):
    @cached_property
    def only_batch(self) -> Batch:
        nodes = self.input.seed_nodes
        blocks = self.expander.receptive_field(nodes, self.input.hops, reused=True)
        shared = {block: self._shared(block) for block in dict.fromkeys(blocks)}
        return Batch([shared[block] for block in blocks], nodes)

    def _shared(self, block: Block) -> Block:
        if "hag" in self.input.transformed:
            return with_hag(block, Hag(**self.input.transformed["hag"]))
        return PrefixBlock(block.csr, block.nodes, block.edges, block.degrees)


class PrefixBlock(Block):
    """A block whose sequences go through the prefixes that they have in common only once."""

    @cached_property
    def sequences(self) -> Sequences:
        return share_prefixes(separate_sequences(self.csr, self.nodes, self.degrees))


@dataclass(frozen=True, eq=False, kw_only=True)
class HagBlock(Block):
    """A block that aggregates through a `Circuit`, with these `wires` and `levels`."""

    wires: CSR
    levels: np.ndarray
    _circuits: dict[Operator, Circuit] = field(default_factory=dict, init=False, repr=False)

    def to(self, device: torch.device, accelerations: Accelerations = NO_ACCELERATIONS) -> Self:
        moved = super().to(device, accelerations)
        if moved is self:
            return self
        return replace(moved, wires=self.wires.to(device, accelerations))

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        return self._circuit(operator) @ x

    def maximum(self, x: Tensor) -> Tensor:
        return self._circuit(Operator("sum")).maximum(x)

    def _circuit(self, operator: Operator) -> Circuit:
        if operator not in self._circuits:
            csr, values = normalised(
                self.wires, None, self.degrees, operator.normalisation, operator.loops
            )
            self._circuits[operator] = Circuit(SparseMatrix(csr, values), self.levels)
        return self._circuits[operator]


def with_hag(block: Block, hag: Hag) -> Block:
    """A host block of whole neighbourhoods, with the part of the graph's HAG that it needs."""
    sources = block.nodes.numpy()
    node_count = len(hag.indptr) - 1 - hag.intermediates
    outputs = hag.intermediates + sources[: block.destinations]

    # Follow the wires back from the outputs, level by level, and mark the columns that they read.
    needed = np.zeros(node_count + hag.intermediates, bool)
    rows = outputs
    for first, last in zip(hag.levels[-3::-1], hag.levels[-2:0:-1], strict=True):
        _, entries = select_rows(hag.indptr, rows)
        needed[hag.indices[entries]] = True
        rows = first + np.flatnonzero(needed[node_count + first : node_count + last])
    kept = np.flatnonzero(needed[node_count:])
    if not len(kept):
        return block

    columns = len(sources) + len(kept)
    renumbered = np.empty(len(needed), np.int32)
    renumbered[np.r_[sources, node_count + kept]] = np.arange(columns)
    indptr, entries = select_rows(hag.indptr, np.r_[kept, outputs])
    wires = CSR.from_numpy(indptr, renumbered[hag.indices[entries]], columns)
    levels = np.r_[np.unique(np.searchsorted(kept, hag.levels[:-1])), wires.rows]
    return HagBlock(
        block.csr, block.nodes, block.edges, block.degrees, reused=True, wires=wires, levels=levels
    )
