"""Fetching the input rows of a batch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from graphmill.graph.record import FeatureMatrix
from graphmill.graph.scaling import unit_rows
from graphmill.ops import backend
from graphmill.ops.cpu.rows import select_rows, take_rows
from graphmill.ops.csr import CSR
from graphmill.ops.positions import PositionalEncodings
from graphmill.ops.sparse import Rows, SparseMatrix

# From this many rows per node, multiplying all sparse rows is cheaper than copying some of them.
MOST = 0.7


@dataclass(frozen=True)
class Features:
    """An (n, f) matrix, which may stay on disk. Rows are scaled as they are read."""

    matrix: FeatureMatrix
    unit: bool
    device: torch.device
    encodings: PositionalEncodings | None = None

    @property
    def width(self) -> int:
        return self.matrix.shape[1] + (self.encodings.width if self.encodings else 0)

    @property
    def redrawn(self) -> bool:
        return self.encodings is not None and self.encodings.redrawn

    def rows(self, nodes: np.ndarray, key: np.uint64 | None = None) -> Rows:
        """(len(nodes), width) on the device, sparse if the matrix is. `key` is a step's."""
        dense = isinstance(self.matrix, np.ndarray)
        if not (dense or self.encodings or len(nodes) < MOST * self.matrix.shape[0]):
            picks = backend.uploaded(nodes.astype(np.int64), self.device)
            return PickedRows(self._whole.csr, self._whole.values, picks=picks)
        if dense and not self.encodings and self._resident is not None:
            return self._resident.index_select(0, backend.uploaded(nodes, self.device))
        rows = self._scaled(self._taken(nodes) if dense else self.matrix[nodes])
        if self.encodings:
            parts = [rows, self.encodings.rows(nodes, key)]
            rows = np.hstack(parts) if dense else sparse.hstack(parts, "csr")
        return backend.uploaded(rows, self.device) if dense else self._sparse(rows)

    def _taken(self, nodes: np.ndarray) -> np.ndarray:
        rows = backend.array(torch.empty(len(nodes), self.matrix.shape[1]))  # torch aligns them
        take_rows(np.ascontiguousarray(self.matrix), nodes.astype(np.int32, copy=False), rows)
        return rows

    @cached_property
    def _resident(self) -> Tensor | None:
        """All rows on a GPU, if they fit."""
        if self.matrix.nbytes >= backend.room(self.device):
            return None
        return torch.from_numpy(self._scaled(self.matrix)).to(self.device)

    @cached_property
    def _whole(self) -> SparseMatrix:
        return self._sparse(self._scaled(self.matrix))

    def _scaled(self, rows: FeatureMatrix) -> FeatureMatrix:
        return unit_rows(rows) if self.unit else rows

    def _sparse(self, rows: sparse.csr_array) -> SparseMatrix:
        indptr, indices = rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False)
        values = torch.from_numpy(rows.data).to(self.device)
        return SparseMatrix(CSR(indptr, indices, rows.shape[1]), values)


@dataclass(frozen=True, eq=False, kw_only=True)
class PickedRows(SparseMatrix):
    """The rows `picks` of a matrix, which are picked after the product and not before it."""

    picks: Tensor

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picks), self.csr.columns

    def top(self, rows: int) -> SparseMatrix:
        if rows >= MOST * self.csr.rows:
            return replace(self, picks=self.picks[:rows])
        indptr, entries = select_rows(self.csr.indptr, self.picks[:rows].cpu().numpy())
        csr = CSR(indptr, self.csr.indices[entries], self.csr.columns)
        return SparseMatrix(csr, self.values[entries])

    def __matmul__(self, x: Tensor) -> Tensor:
        return (SparseMatrix(self.csr, self.values) @ x).index_select(0, self.picks)
