"""The block: what a sampler makes and a layer reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..graph.record import Adjacency
from ..graph.relations import RelationalAdjacency
from ..ops.attention import attention
from ..ops.backend import HOST, NO_ACCELERATIONS, Accelerations, upload
from ..ops.csr import CSR
from ..ops.maximum import row_maximum
from ..ops.normalise import normalised
from ..ops.sequences import Sequences, separate_sequences
from ..ops.sparse import SparseMatrix
from ..ops.stack import Stack, stacked


class Operator(NamedTuple):
    """A normalised adjacency matrix. With Ã = A + I if `loops` else A, and D̃ its row sums:

    sum: Ã        mean: D̃⁻¹ Ã        symmetric: D̃^-½ Ã D̃^-½

    With a `feature`, that column of the edges' features multiplies their weights in A.
    """

    normalisation: Literal["sum", "mean", "symmetric"]
    loops: bool = False
    feature: int | None = None


@dataclass(frozen=True, eq=False)
class Block:
    """One hop of message passing, from s source rows to d destination rows, along m entries.

    The destinations are the first d sources, so `x[:d]` holds their states. All tensors are on one
    device, which must be that of x.

    csr:         (d, s), without self loops
    nodes:       (s,) int32, the graph's node in each source row
    edges:       (m,) int64, the graph's edge in each entry
    degrees:     (s,) float32, the weighted in-degrees by which operators normalise
    weights:     (m,) float32, the edges' weights; None where all are 1
    corrections: (m,) float32, the sampler's factors that make up for omitted edges; or None
    loops:       (d,) float32, the factors of the self loops that an operator adds; or None
    reused:      whether the block serves many steps, so that it pays to store transposes
    adjacency:   the graph's edges, for a layer that reads their features
    moved_from:  the block on the host that this one is a copy of, if any
    """

    csr: CSR
    nodes: Tensor
    edges: Tensor
    degrees: Tensor
    weights: Tensor | None = None
    corrections: Tensor | None = None
    loops: Tensor | None = None
    reused: bool = False
    adjacency: Adjacency | None = None
    moved_from: "Block | None" = None
    _matrices: dict[Operator, SparseMatrix] = field(default_factory=dict, init=False, repr=False)
    _constants: dict[Operator, tuple[Tensor, Tensor]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def destinations(self) -> int:
        """d, the number of destinations."""
        return self.csr.rows

    @property
    def size(self) -> int:
        """m, the number of entries."""
        return self.csr.entries

    @property
    def device(self) -> torch.device:
        return self.csr.device

    def to(self, device: torch.device, accelerations: Accelerations = NO_ACCELERATIONS) -> Self:
        """The block on a device, or itself if nothing would change."""
        csr = self.csr.to(device, accelerations)
        if csr is self.csr:
            return self
        names = ("nodes", "edges", "degrees", "weights", "corrections", "loops")
        tensors = {name: getattr(self, name) for name in names}
        copies: dict = {name: upload(x, device) for name, x in tensors.items() if x is not None}
        moved_from = self if self.nodes.is_cpu else self.moved_from
        return replace(self, csr=csr, moved_from=moved_from, **copies)

    def on_host(self) -> "Block":
        """The block on the host. This copies only a block that was sampled on a GPU."""
        return self.moved_from or self.to(HOST)

    def top(self, destinations: int) -> "Block":
        """The block for the first `destinations` alone, over the same sources."""
        csr = self.csr.top(destinations)
        return Block(
            csr,
            self.nodes,
            self.edges[: csr.entries],
            self.degrees,
            weights=_first(self.weights, csr.entries),
            corrections=_first(self.corrections, csr.entries),
            loops=_first(self.loops, destinations),
            adjacency=self.adjacency,
        )

    @cached_property
    def edge_features(self) -> Tensor:
        """(m, f) float32, where f may be 0. They are fetched only when a layer reads them."""
        if self.adjacency is None or self.adjacency.features is None:
            return self.degrees.new_empty(self.size, 0)
        return upload(self.adjacency.features[self.on_host().edges.numpy()], self.device)

    @cached_property
    def ages(self) -> Tensor:
        """(s,) float32: how long before its example's time each source came to be, or else 0."""
        return torch.zeros_like(self.degrees)

    @cached_property
    def by_relation(self) -> list["Block"]:
        """A block for each relation of the adjacency, with the same sources and destinations."""
        if not isinstance(self.adjacency, RelationalAdjacency):
            return [self]
        host = self.on_host()
        shares = self.adjacency.shares[host.edges.numpy()].tocsc()
        degree_shares = torch.from_numpy(self.adjacency.degree_shares[host.nodes.numpy()])
        blocks = []
        for relation, (start, stop) in enumerate(pairwise(shares.indptr)):
            part = host.thinned(shares.indices[start:stop].astype(np.int64))
            part = replace(
                part,
                weights=_product(part.weights, torch.from_numpy(shares.data[start:stop])),
                degrees=part.degrees * degree_shares[:, relation],
            )
            blocks.append(part.to(self.device, self.csr.accelerations))
        return blocks

    @cached_property
    def relation_means(self) -> Stack:
        """The mean over each relation, for the destinations that have a neighbour in it."""
        return stacked([part.matrix(Operator("mean")) for part in self.by_relation])

    def thinned(self, entries: np.ndarray) -> "Block":
        """The block on the host with some of its entries, given in ascending order."""
        indptr, indices, columns = self.csr.arrays
        kept = torch.from_numpy(entries)
        return replace(
            self,
            csr=CSR.from_numpy(
                entries.searchsorted(indptr), indices[entries], columns, self.csr.groups
            ),
            edges=self.edges[kept],
            weights=None if self.weights is None else self.weights[kept],
            corrections=None if self.corrections is None else self.corrections[kept],
        )

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        """The operator's matrix times x: (s, width) → (d, width)."""
        if x.requires_grad or not (self.reused and x.is_cpu and torch.is_grad_enabled()):
            return self._times(operator, x)
        # Features that no step changes are aggregated once.
        if self._constants.get(operator, (None,))[0] is not x:
            self._constants[operator] = x, self._times(operator, x)
        return self._constants[operator][1]

    def _times(self, operator: Operator, x: Tensor) -> Tensor:
        return self.matrix(operator) @ x

    def maximum(self, x: Tensor) -> Tensor:
        """Each column's largest value among the neighbours, unweighted: (s, width) → (d, width)."""
        return row_maximum(self.csr, x)

    def attend(self, z: Tensor, a: Tensor, b: Tensor, dropout: float = 0.0) -> Tensor:
        """Σ_u α_vu z_u over the neighbours and v itself, α_v = softmax_u LeakyReLU(a_v + b_u).

        An edge counts in the softmax as often as its weight times its correction says.
        z: (s, heads, width), a: (d, heads), b: (s, heads) → (d, heads, width)
        """
        return attention(self.matrix(Operator("sum", loops=True)), z, a, b, dropout)

    @cached_property
    def sequences(self) -> Sequences:
        """The neighbourhoods in order, for an aggregator that reads them one by one."""
        return separate_sequences(self.csr, self.nodes, self.degrees)

    def matrix(self, operator: Operator) -> SparseMatrix:
        """The operator as a (d, s) matrix, with weights, corrections and loops folded in."""
        if operator not in self._matrices:
            values = _product(self.weights, self.corrections)
            if operator.feature is not None:
                values = _product(values, self.edge_features[:, operator.feature].contiguous())
            csr, values = normalised(
                self.csr, values, self.degrees, operator.normalisation, operator.loops, self.loops
            )
            self._matrices[operator] = SparseMatrix(csr, values, self.reused)
        return self._matrices[operator]

    def coefficients(self, operator: Operator) -> Tensor:
        """(m,): each entry's value in the operator's matrix, before the sampler's correction."""
        degrees = self.degrees + int(operator.loops)
        _, values = normalised(self.csr, self.weights, degrees, operator.normalisation, loops=False)
        return values


def blocks_to(
    blocks: Sequence[Block], device: torch.device, accelerations: Accelerations = NO_ACCELERATIONS
) -> list[Block]:
    """The blocks on a device. One that serves several hops is copied once."""
    copies = {block: block.to(device, accelerations) for block in dict.fromkeys(blocks)}
    return [copies[block] for block in blocks]


def _product(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    """a · b, where None stands for all ones."""
    if a is None or b is None:
        return b if a is None else a
    return a * b


def _first(values: Tensor | None, count: int) -> Tensor | None:
    return None if values is None else values[:count]
