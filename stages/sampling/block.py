"""The block: what a sampler makes and a layer reads."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphmill.graph.record import Adjacency
from graphmill.ops.attention import attention
from graphmill.ops.cpu.jit import kernel
from graphmill.ops.csr import CSR
from graphmill.ops.maximum import row_maximum
from graphmill.ops.sequences import Sequences, side_by_side
from graphmill.ops.sparse import SparseMatrix

# Of D̃⁻¹, on the left and on the right.
EXPONENTS = {"sum": (0, 0), "mean": (1, 0), "symmetric": (0.5, 0.5)}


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

    The destinations are the first d sources, so `x[:d]` is their own state.

    pattern:     (d, s), without self loops
    nodes:       (s,) int32, the graph's node in each source row
    edges:       (m,) int64, the graph's edge in each entry
    degrees:     (s,) float32, the weighted in-degrees by which operators normalise
    weights:     (m,) float32, the edges' own; None where all are 1
    corrections: (m,) float32, the sampler's, which make up for the edges it left out; or None
    loops:       (d,) float32, the same for the self loops that an operator adds; or None
    reused:      whether the block serves many steps, so that it pays to store transposes
    relation:    the graph's edges, for a layer that reads their features
    """

    csr: CSR
    nodes: np.ndarray
    edges: np.ndarray
    degrees: np.ndarray
    weights: np.ndarray | None = None
    corrections: np.ndarray | None = None
    loops: np.ndarray | None = None
    reused: bool = False
    adjacency: Adjacency | None = None
    _matrices: dict[tuple[Operator, torch.device], SparseMatrix] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def destinations(self) -> int:
        return self.csr.rows

    @property
    def size(self) -> int:
        """m."""
        return len(self.edges)

    def top(self, destinations: int) -> "Block":
        """The block for the first `destinations` alone, over the same sources."""
        csr = self.csr.top(destinations)
        kept = len(csr.indices)
        weights, corrections = (
            None if factors is None else factors[:kept]
            for factors in (self.weights, self.corrections)
        )
        loops = None if self.loops is None else self.loops[:destinations]
        plain = (csr, self.nodes, self.edges[:kept], self.degrees)
        return Block(*plain, weights, corrections, loops, adjacency=self.adjacency)

    @cached_property
    def edge_features(self) -> np.ndarray:
        """(m, f) float32, where f may be 0."""
        if self.adjacency is None or self.adjacency.features is None:
            return np.empty((len(self.edges), 0), np.float32)
        return self.adjacency.features[self.edges]

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        """The operator's matrix times x: (s, width) → (d, width)."""
        return self.matrix(operator, x.device) @ x

    def maximum(self, x: Tensor) -> Tensor:
        """Each column's largest value among the neighbours, unweighted: (s, width) → (d, width)."""
        return row_maximum(self.csr, x)

    def attend(self, z: Tensor, a: Tensor, b: Tensor, dropout: float = 0.0) -> Tensor:
        """Σ_u α_vu z_u over the neighbours and v itself, α_v = softmax_u LeakyReLU(a_v + b_u).

        An edge counts in the softmax as often as its weight times its correction says.
        z: (s, heads, width), a: (d, heads), b: (s, heads) → (d, heads, width)
        """
        return attention(self.matrix(Operator("sum", loops=True), z.device), z, a, b, dropout)

    @cached_property
    def sequences(self) -> Sequences:
        """The neighbourhoods in order, for an aggregator that reads them one by one."""
        return side_by_side(self.csr, self.nodes, self.degrees)

    def matrix(self, operator: Operator, device: torch.device) -> SparseMatrix:
        """The operator as a (d, s) matrix, with weights, corrections and loops folded in."""
        if (operator, device) not in self._matrices:
            strengths = np.ones(len(self.csr.indices), np.float32)
            own = None if operator.feature is None else self.edge_features[:, operator.feature]
            for factor in (self.weights, self.corrections, own):
                if factor is not None:
                    strengths *= factor
            csr, values = scaled(self.csr, strengths, *self.factors(operator))
            matrix = SparseMatrix(csr, torch.from_numpy(values).to(device), self.reused)
            self._matrices[operator, device] = matrix
        return self._matrices[operator, device]

    def coefficients(self, operator: Operator) -> np.ndarray:
        """(m,): each entry's value in the operator's matrix, before the sampler's correction."""
        left, right, _ = self.factors(operator)
        weights = np.ones(len(self.edges), np.float32) if self.weights is None else self.weights
        return scaled(self.csr, weights, left, right, left[:0])[1]

    def factors(self, operator: Operator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The (d,) factors on the left of Ã, the (s,) on its right, and its diagonal if any."""
        left, right = EXPONENTS[operator.normalisation]
        loops = np.ones(self.destinations, np.float32) if self.loops is None else self.loops
        return (
            _inverse(self.degrees[: self.destinations], operator.loops, left),
            _inverse(self.degrees, operator.loops, right),
            loops[: len(loops) * operator.loops],
        )


def _inverse(degrees: np.ndarray, loops: bool, exponent: float) -> np.ndarray:
    if not exponent:
        return np.ones_like(degrees)
    degrees = degrees + np.float32(loops)
    return np.divide(1, degrees, out=np.zeros_like(degrees), where=degrees > 0) ** exponent


def scaled(
    csr: CSR, values: np.ndarray, left: np.ndarray, right: np.ndarray, loops: np.ndarray
) -> tuple[CSR, np.ndarray]:
    """diag(left) (M + L) diag(right), where L holds `loops` on the diagonal of M's last rows."""
    indptr, indices, values = _scale(csr.indptr, csr.indices, values, left, right, loops)
    return CSR(indptr, indices, csr.columns, csr.groups), values


@kernel
def _scale(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    loops: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = len(indptr) - 1
    loops_from = rows - len(loops)
    new_indptr = np.zeros(rows + 1, np.int64)
    new_indices = np.empty(len(indices) + len(loops), np.int32)
    new_values = np.empty(len(new_indices), np.float32)
    place = 0
    for row in range(rows):
        if row >= loops_from:
            new_indices[place] = row - loops_from
            new_values[place] = left[row] * loops[row - loops_from] * right[row - loops_from]
            place += 1
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            new_indices[np.uint64(place)] = source = np.uint32(indices[entry])
            new_values[np.uint64(place)] = left[row] * values[entry] * right[source]
            place += 1
        new_indptr[row + 1] = place
    return new_indptr, new_indices, new_values
