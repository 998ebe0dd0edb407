"""Fetching the input rows of a batch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..graph.record import FeatureMatrix
from ..graph.scaling import unit_rows
from . import backend
from .backend import NO_ACCELERATIONS, Accelerations
from .cpu.rows import take_rows
from .csr import CSR
from .positions import PositionalEncodings
from .sparse import Rows, SparseMatrix

# From this share of the nodes, multiplying all sparse rows is cheaper than copying those needed.
WHOLE_MATRIX_SHARE = 0.7


@dataclass(frozen=True)
class Features:
    """An (n, f) matrix of node features, which may stay on disk, and the device that reads it.

    unit:      whether each row is divided by its L1 norm as it is read
    encodings: columns to append to each row
    labels:    (n, c + 1) to append after those, as `KnownLabels.on` gives them
    hidden:    the nodes whose labels are left out
    """

    matrix: FeatureMatrix
    unit: bool
    device: torch.device
    encodings: PositionalEncodings | None = None
    accelerations: Accelerations = NO_ACCELERATIONS
    labels: np.ndarray | None = None
    hidden: np.ndarray | None = None

    @property
    def width(self) -> int:
        encodings = self.encodings.width if self.encodings else 0
        return (
            self.matrix.shape[1] + encodings + (0 if self.labels is None else self.labels.shape[1])
        )

    @property
    def redrawn(self) -> bool:
        """Whether a node's row differs from step to step."""
        return self.labels is not None or (self.encodings is not None and self.encodings.redrawn)

    def rows(
        self,
        nodes: np.ndarray | Tensor,
        key: np.uint64 | None = None,
        moments: np.ndarray | None = None,
    ) -> Rows:
        """(len(nodes), width) on the device, sparse if the matrix is. `key` is the step's.

        `moments` are for features that change with time, which these do not.
        """
        dense = isinstance(self.matrix, np.ndarray)
        if not self.encodings and self.labels is None:
            if dense and self._on_device is not None:
                return self._on_device.index_select(0, backend.upload(nodes, self.device))
            if not dense and len(nodes) >= WHOLE_MATRIX_SHARE * self.matrix.shape[0]:
                picks = backend.upload(nodes, self.device).long()
                return PickedRows(self._whole.csr, self._whole.values, picks=picks)
        # The rows are on the host, so the ids of nodes that a GPU sampled have to come here.
        return self._from_host(nodes.cpu().numpy() if isinstance(nodes, Tensor) else nodes, key)

    def _from_host(self, nodes: np.ndarray, key: np.uint64 | None) -> Rows:
        dense = isinstance(self.matrix, np.ndarray)
        rows = self._scaled(self._dense_rows(nodes) if dense else self.matrix[nodes])
        parts = [rows]
        if self.encodings:
            parts.append(self.encodings.rows(nodes, key))
        if self.labels is not None:
            parts.append(self._shown(self.labels, nodes))
        if len(parts) > 1:
            rows = np.hstack(parts) if dense else sparse.hstack(parts, "csr")
        return backend.upload(rows, self.device) if dense else self._sparse(rows)

    def _shown(self, labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """As in dropout, the labels that are shown make up for those that are hidden."""
        if self.hidden is None:
            return labels[nodes]
        known = int(np.count_nonzero(labels[:, -1]))
        scale = np.float32(known / max(1, known - len(self.hidden)))
        return labels[nodes] * (scale * ~np.isin(nodes, self.hidden))[:, None]

    def _dense_rows(self, nodes: np.ndarray) -> np.ndarray:
        # torch aligns its memory to cache lines, and numpy does not.
        rows = backend.array(torch.empty(len(nodes), self.matrix.shape[1]))
        take_rows(np.ascontiguousarray(self.matrix), nodes.astype(np.int32, copy=False), rows)
        return rows

    @cached_property
    def _on_device(self) -> Tensor | None:
        """All dense rows on a GPU, if they fit."""
        if self.matrix.nbytes >= backend.spare_bytes(self.device):
            return None
        return torch.from_numpy(self._scaled(self.matrix)).to(self.device)

    @cached_property
    def _whole(self) -> SparseMatrix:
        return self._sparse(self._scaled(self.matrix))

    def _scaled(self, rows: FeatureMatrix) -> FeatureMatrix:
        return unit_rows(rows) if self.unit else rows

    def _sparse(self, rows: sparse.csr_array) -> SparseMatrix:
        indptr = rows.indptr.astype(np.int64)
        indices = rows.indices.astype(np.int32, copy=False)
        csr = CSR.from_numpy(indptr, indices, rows.shape[1]).to(self.device, self.accelerations)
        return SparseMatrix(csr, torch.from_numpy(rows.data).to(self.device))


@dataclass(frozen=True, eq=False, kw_only=True)
class PickedRows(SparseMatrix):
    """The rows `picks` of a sparse matrix. A product multiplies all rows and picks afterwards."""

    picks: Tensor

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.picks), self.csr.columns

    def top(self, rows: int) -> SparseMatrix:
        if rows >= WHOLE_MATRIX_SHARE * self.csr.rows:
            return replace(self, picks=self.picks[:rows])
        csr, entries = self.csr.select(self.picks[:rows])
        return SparseMatrix(csr, self.values[entries])

    def __matmul__(self, x: Tensor) -> Tensor:
        return (SparseMatrix(self.csr, self.values) @ x).index_select(0, self.picks)
