"""Sparsity patterns in compressed sparse row (CSR) form, and their degree normalisation."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from . import backend
from .backend import NO_ACCELERATIONS, Accelerations
from .cpu.jit import kernel
from .cpu.rows import CSRArrays, select_rows

# (p, q) of the normalised adjacency D̃^-p Ã D̃^-q.
EXPONENTS = {"sum": (0.0, 0.0), "mean": (1.0, 0.0), "symmetric": (0.5, 0.5)}
# The kernel reads an empty array as all ones.
_ONES = np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class CSR:
    """The sparsity pattern of a (rows, columns) matrix with nnz non-zeros.

    indptr:        (rows + 1,) int64
    indices:       (nnz,) int32, in any order within a row
    groups:        a group id for each row and column index; the CPU kernels visit the rows group by
                   group, which keeps related rows in cache
    accelerations: which kernels multiply by this matrix on a GPU
    """

    indptr: Tensor
    indices: Tensor
    n_columns: int
    groups: np.ndarray | None = None
    accelerations: Accelerations = NO_ACCELERATIONS
    _slices: dict[int, "CSR"] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def from_numpy(
        indptr: np.ndarray, indices: np.ndarray, n_columns: int, groups: np.ndarray | None = None
    ) -> "CSR":
        """Make a CSR on the CPU that shares the arrays' memory."""
        csr = CSR(torch.from_numpy(indptr), torch.from_numpy(indices), n_columns, groups)
        # Fill the cache: converting back would take a noticeable part of a small batch's time.
        vars(csr)["arrays"] = CSRArrays(indptr, indices, n_columns)
        return csr

    @cached_property
    def arrays(self) -> CSRArrays:
        """Views of the tensors as numpy arrays. On a GPU this raises, and never copies."""
        return CSRArrays(self.indptr.numpy(), self.indices.numpy(), self.n_columns)

    def to(self, device: torch.device, accelerations: Accelerations = NO_ACCELERATIONS) -> "CSR":
        """Move the CSR to a device. Returns itself if nothing would change."""
        if device == self.device and accelerations == self.accelerations:
            return self
        indptr = backend.upload(self.indptr, device)
        indices = backend.upload(self.indices, device)
        return CSR(indptr, indices, self.n_columns, self.groups, accelerations)

    @property
    def device(self) -> torch.device:
        return self.indptr.device

    @property
    def n_rows(self) -> int:
        return self.indptr.shape[0] - 1

    @property
    def nnz(self) -> int:
        return self.indices.shape[0]

    @property
    def on_triton(self) -> bool:
        return self.accelerations.triton and not backend.on_numba(self.indptr)

    @cached_property
    def coordinates(self) -> tuple[Tensor, Tensor]:
        """The COO form: the row and the column of each non-zero, both (nnz,) int64."""
        rows = torch.repeat_interleave(self.indptr.diff(), output_size=self.nnz)
        return rows, self.indices.long()

    @cached_property
    def sorted_columns(self) -> tuple[Tensor, Tensor]:
        """The columns sorted within each row, as cuSPARSE needs, and the sorting permutation."""
        rows, columns = self.coordinates
        order = torch.argsort(rows * self.n_columns + columns)
        return columns[order], order

    @cached_property
    def transposed(self) -> tuple["CSR", Tensor]:
        """The transpose, and the (nnz,) index in this CSR of each of its non-zeros."""
        if backend.on_numba(self.indptr):
            transpose, positions = self.arrays.transposed()
            indptr = torch.from_numpy(transpose.indptr)
            indices = torch.from_numpy(transpose.indices)
            order = torch.from_numpy(positions)
        else:
            rows, columns = self.coordinates
            columns, order = columns.sort(stable=True)
            indptr = torch.searchsorted(
                columns, torch.arange(self.n_columns + 1, device=self.device)
            )
            indices = rows[order].int()
        return replace(self, indptr=indptr, indices=indices, n_columns=self.n_rows), order

    def first_rows(self, n_rows: int) -> "CSR":
        if n_rows not in self._slices:
            indices = self.indices[: int(self.indptr[n_rows])]
            self._slices[n_rows] = self.like(self.indptr[: n_rows + 1], indices, self.n_columns)
        return self._slices[n_rows]

    def select(self, rows: Tensor) -> tuple["CSR", Tensor]:
        """Return the CSR of `rows`, and the index in this CSR of each of their non-zeros."""
        if backend.on_numba(self.indptr):
            indptr, nonzeros = map(torch.from_numpy, select_rows(self.arrays.indptr, rows.numpy()))
        else:
            lengths = self.indptr.diff()[rows]
            indptr = pad(lengths.cumsum(0), (1, 0))
            shifts = (self.indptr[rows] - indptr[:-1]).repeat_interleave(lengths)
            nonzeros = shifts + torch.arange(len(shifts), device=self.device)
        return self.like(indptr, self.indices.index_select(0, nonzeros), self.n_columns), nonzeros

    def like(self, indptr: Tensor, indices: Tensor, n_columns: int) -> "CSR":
        """Make another CSR with the same `accelerations`."""
        return CSR(indptr, indices, n_columns, accelerations=self.accelerations)


def normalise_adjacency(
    csr: CSR,
    values: Tensor | None,
    degrees: Tensor,
    normalisation: str,
    loops: bool,
    loop_values: Tensor | None = None,
) -> tuple[CSR, Tensor]:
    """Return the sparsity pattern and the values of D̃^-p Ã D̃^-q, with p and q from `EXPONENTS`.

    Ã is A = (csr, values), and D̃ is `degrees` (n_src,). With `loops`, each target gets a self
    loop of weight `loop_values` (n_dst,), and D̃ grows by 1. None means all ones, and 1 / 0 is 0.

    A `Circuit`'s matrix also has rows for its intermediates before the targets, and columns
    for them after the sources. Those are not scaled and get no self loops.
    """
    exponents = EXPONENTS[normalisation]
    if backend.on_numba(degrees):
        offsets, sources, data = _normalise(
            *csr.arrays,
            _ONES if values is None else values.numpy(),
            degrees.numpy(),
            *exponents,
            loops,
            _ONES if loop_values is None else loop_values.numpy(),
        )
        return CSR.from_numpy(offsets, sources, csr.n_columns, csr.groups), torch.from_numpy(data)

    n_intermediates = csr.n_columns - len(degrees)
    n_dst = csr.n_rows - n_intermediates
    degrees = degrees + int(loops)
    inverse = degrees.reciprocal().where(degrees > 0, 0)
    ones = degrees.new_ones(n_intermediates)
    left = torch.cat([ones, inverse[:n_dst] ** exponents[0]])
    right = torch.cat([inverse ** exponents[1], ones])
    rows, columns = csr.coordinates
    values = left[rows] * (1 if values is None else values) * right[columns]
    if not loops:
        return csr, values

    loops_before = (torch.arange(csr.n_rows + 1, device=csr.device) - n_intermediates).clamp(min=0)
    indptr = csr.indptr + loops_before
    # A self loop comes first in its row, as in the CPU kernel.
    edge_positions = torch.arange(csr.nnz, device=csr.device) + loops_before[rows + 1]
    positions = torch.cat([edge_positions, indptr[n_intermediates:-1]])
    loop_columns = torch.arange(n_dst, dtype=torch.int32, device=csr.device)
    loop_weights = 1 if loop_values is None else loop_values
    diagonal = left[n_intermediates:] * loop_weights * right[:n_dst]
    indices = torch.cat([csr.indices, loop_columns])
    values = torch.cat([values, diagonal])
    new_csr = csr.like(indptr, indices.index_copy(0, positions, indices), csr.n_columns)
    return new_csr, values.index_copy(0, positions, values)


@kernel
def _inverse_powers(degrees: np.ndarray, loops: bool, exponent: float, out: np.ndarray) -> None:
    """Set out = (degrees + loops)^−exponent, for the exponent 1 or ½. For 0, do nothing."""
    for node in range(len(degrees) if exponent else 0):
        degree = degrees[node] + np.float32(loops)
        inverse = np.float32(1) / degree if degree > 0 else np.float32(0)
        out[node] = inverse if exponent == 1 else np.sqrt(inverse)


@kernel
def _normalise(
    indptr: np.ndarray,
    indices: np.ndarray,
    n_columns: int,
    values: np.ndarray,
    degrees: np.ndarray,
    left_exponent: float,
    right_exponent: float,
    loops: bool,
    loop_values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_rows = len(indptr) - 1
    n_intermediates = n_columns - len(degrees)
    n_dst = n_rows - n_intermediates
    left = np.ones(n_rows, np.float32)
    right = np.ones(n_columns, np.float32)
    _inverse_powers(degrees[:n_dst], loops, left_exponent, left[n_intermediates:])
    _inverse_powers(degrees, loops, right_exponent, right)

    new_indptr = np.zeros(n_rows + 1, np.int64)
    new_indices = np.empty(len(indices) + (n_dst if loops else 0), np.int32)
    new_values = np.empty(len(new_indices), np.float32)
    position = 0
    for row in range(n_rows):
        if loops and row >= n_intermediates:
            column = row - n_intermediates
            value = loop_values[column] if len(loop_values) else np.float32(1)
            new_indices[position] = column
            new_values[position] = left[row] * value * right[column]
            position += 1
        # Unsigned indices let numba skip the check for negative ones.
        for nonzero in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            source = np.uint32(indices[nonzero])
            value = values[nonzero] if len(values) else np.float32(1)
            new_indices[np.uint64(position)] = source
            new_values[np.uint64(position)] = left[row] * value * right[source]
            position += 1
        new_indptr[row + 1] = position
    return new_indptr, new_indices, new_values
