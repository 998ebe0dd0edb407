"""The structure of a sparse matrix in compressed sparse row (CSR) form, on any device."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from . import backend
from .backend import NO_ACCELERATIONS, Accelerations
from .cpu.rows import CSRArrays, select_rows


@dataclass(frozen=True, eq=False)
class CSR:
    """The positions of the m entries of a (rows, columns) matrix.

    indptr:        (rows + 1,) int64
    indices:       (m,) int32, in any order within a row
    groups:        a key for each row and column number; the CPU kernels visit the rows by key,
                   which keeps related rows in cache
    accelerations: which kernels multiply by this matrix on a GPU
    """

    indptr: Tensor
    indices: Tensor
    columns: int
    groups: np.ndarray | None = None
    accelerations: Accelerations = NO_ACCELERATIONS
    _tops: dict[int, "CSR"] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def from_numpy(
        indptr: np.ndarray, indices: np.ndarray, columns: int, groups: np.ndarray | None = None
    ) -> "CSR":
        """A CSR on the host that shares the arrays' memory."""
        csr = CSR(torch.from_numpy(indptr), torch.from_numpy(indices), columns, groups)
        # Converting back would take a noticeable share of a small batch's time.
        vars(csr)["arrays"] = CSRArrays(indptr, indices, columns)
        return csr

    @cached_property
    def arrays(self) -> CSRArrays:
        """The same memory as numpy arrays. This raises, and never copies, on another device."""
        return CSRArrays(self.indptr.numpy(), self.indices.numpy(), self.columns)

    def to(self, device: torch.device, accelerations: Accelerations = NO_ACCELERATIONS) -> "CSR":
        """The CSR on a device, or itself if nothing would change."""
        if device == self.device and accelerations == self.accelerations:
            return self
        indptr = backend.upload(self.indptr, device)
        indices = backend.upload(self.indices, device)
        return CSR(indptr, indices, self.columns, self.groups, accelerations)

    @property
    def device(self) -> torch.device:
        return self.indptr.device

    @property
    def rows(self) -> int:
        return self.indptr.shape[0] - 1

    @property
    def entries(self) -> int:
        return self.indices.shape[0]

    @property
    def on_triton(self) -> bool:
        return self.accelerations.triton and not backend.on_numba(self.indptr)

    @cached_property
    def coordinates(self) -> tuple[Tensor, Tensor]:
        """The row and the column of each entry, both (m,) int64."""
        rows = torch.repeat_interleave(self.indptr.diff(), output_size=self.entries)
        return rows, self.indices.long()

    @cached_property
    def ascending(self) -> tuple[Tensor, Tensor]:
        """The columns sorted within each row, as cuSPARSE needs them, and the order that sorts."""
        rows, columns = self.coordinates
        order = torch.argsort(rows * self.columns + columns)
        return columns[order], order

    @cached_property
    def transposed(self) -> tuple["CSR", Tensor]:
        """The transpose, and the (m,) position that each of its entries has in this CSR."""
        if backend.on_numba(self.indptr):
            transpose, positions = self.arrays.transposed()
            indptr = torch.from_numpy(transpose.indptr)
            indices = torch.from_numpy(transpose.indices)
            order = torch.from_numpy(positions)
        else:
            rows, columns = self.coordinates
            columns, order = columns.sort(stable=True)
            indptr = torch.searchsorted(columns, torch.arange(self.columns + 1, device=self.device))
            indices = rows[order].int()
        return replace(self, indptr=indptr, indices=indices, columns=self.rows), order

    def top(self, rows: int) -> "CSR":
        """The first `rows` rows."""
        if rows not in self._tops:
            indices = self.indices[: int(self.indptr[rows])]
            self._tops[rows] = self.like(self.indptr[: rows + 1], indices, self.columns)
        return self._tops[rows]

    def select(self, rows: Tensor) -> tuple["CSR", Tensor]:
        """The given rows, and the position that each of their entries has in this CSR."""
        if backend.on_numba(self.indptr):
            indptr, entries = map(torch.from_numpy, select_rows(self.arrays.indptr, rows.numpy()))
        else:
            lengths = self.indptr.diff()[rows]
            indptr = pad(lengths.cumsum(0), (1, 0))
            shifts = (self.indptr[rows] - indptr[:-1]).repeat_interleave(lengths)
            entries = shifts + torch.arange(len(shifts), device=self.device)
        return self.like(indptr, self.indices.index_select(0, entries), self.columns), entries

    def like(self, indptr: Tensor, indices: Tensor, columns: int) -> "CSR":
        """Another CSR that uses the same kernels."""
        return CSR(indptr, indices, columns, accelerations=self.accelerations)
