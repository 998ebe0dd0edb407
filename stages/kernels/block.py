"""The block: what a sampler makes and a layer reads."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphmill.kernels.attention import attention
from graphmill.kernels.jit import kernel
from graphmill.kernels.maximum import row_maximum
from graphmill.kernels.pattern import Pattern
from graphmill.kernels.sparse import SparseMatrix


class Operator(NamedTuple):
    """A normalised adjacency matrix. With Ã = A + I if `loops` else A, and D̃ its row sums:

    sum: Ã        mean: D̃⁻¹ Ã        symmetric: D̃^-½ Ã D̃^-½
    """

    normalisation: Literal["sum", "mean", "symmetric"]
    loops: bool = False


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
    reused:      whether the block serves many steps, so that it pays to store transposes
    """

    pattern: Pattern
    nodes: np.ndarray
    edges: np.ndarray
    degrees: np.ndarray
    weights: np.ndarray | None = None
    corrections: np.ndarray | None = None
    reused: bool = False
    _matrices: dict[tuple[Operator, torch.device], SparseMatrix] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def destinations(self) -> int:
        return self.pattern.rows

    def top(self, destinations: int) -> "Block":
        """The block for the first `destinations` alone, over the same sources."""
        pattern = self.pattern.top(destinations)
        kept = len(pattern.indices)
        weights, corrections = (
            None if factors is None else factors[:kept]
            for factors in (self.weights, self.corrections)
        )
        return Block(pattern, self.nodes, self.edges[:kept], self.degrees, weights, corrections)

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        """The operator's matrix times x: (s, width) → (d, width)."""
        return self.matrix(operator, x.device) @ x

    def maximum(self, x: Tensor) -> Tensor:
        """Each column's largest value among the neighbours, unweighted: (s, width) → (d, width)."""
        return row_maximum(self.pattern, x)

    def attend(self, z: Tensor, a: Tensor, b: Tensor, dropout: float = 0.0) -> Tensor:
        """Σ_u α_vu z_u over the neighbours and v itself, α_v = softmax_u LeakyReLU(a_v + b_u).

        An edge counts in the softmax as often as its weight times its correction says.
        z: (s, heads, width), a: (d, heads), b: (s, heads) → (d, heads, width)
        """
        return attention(self.matrix(Operator("sum", loops=True), z.device), z, a, b, dropout)

    def matrix(self, operator: Operator, device: torch.device) -> SparseMatrix:
        """The operator as a (d, s) matrix, with weights, corrections and loops folded in."""
        if (operator, device) not in self._matrices:
            strengths = np.ones(len(self.pattern.indices), np.float32)
            for factor in (self.weights, self.corrections):
                if factor is not None:
                    strengths *= factor
            loops_from = 0 if operator.loops else self.destinations
            pattern, values = scaled(self.pattern, strengths, *self.scales(operator), loops_from)
            matrix = SparseMatrix(pattern, torch.from_numpy(values).to(device), self.reused)
            self._matrices[operator, device] = matrix
        return self._matrices[operator, device]

    def scales(self, operator: Operator) -> tuple[np.ndarray, np.ndarray]:
        """The (d,) factors on the left of Ã and the (s,) factors on its right."""
        degrees = self.degrees + np.float32(operator.loops)
        inverse = np.divide(1, degrees, out=np.zeros_like(degrees), where=degrees > 0)
        left, right = {"sum": (0, 0), "mean": (1, 0), "symmetric": (0.5, 0.5)}[
            operator.normalisation
        ]
        return inverse[: self.destinations] ** left, inverse**right


def scaled(
    pattern: Pattern, values: np.ndarray, left: np.ndarray, right: np.ndarray, loops_from: int
) -> tuple[Pattern, np.ndarray]:
    """diag(left) (M + L) diag(right), where L joins row `loops_from` + i to column i."""
    csr = (pattern.indptr, pattern.indices, values)
    indptr, indices, values = _scale(*csr, left, right, loops_from)
    return Pattern(indptr, indices, pattern.columns), values


@kernel
def _scale(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    loops_from: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = len(indptr) - 1
    new_indptr = np.zeros(rows + 1, np.int64)
    new_indices = np.empty(len(indices) + rows - loops_from, np.int32)
    new_values = np.empty(len(new_indices), np.float32)
    place = 0
    for row in range(rows):
        if row >= loops_from:
            new_indices[place] = row - loops_from
            new_values[place] = left[row] * right[row - loops_from]
            place += 1
        for entry in range(indptr[row], indptr[row + 1]):
            new_indices[place] = indices[entry]
            new_values[place] = left[row] * values[entry] * right[indices[entry]]
            place += 1
        new_indptr[row + 1] = place
    return new_indptr, new_indices, new_values
