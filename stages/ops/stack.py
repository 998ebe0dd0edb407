"""Sparse matrices of one shape on top of one another, without their empty rows."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn.functional import pad

from .csr import CSR
from .sparse import SparseMatrix


class Stack(NamedTuple):
    """Of matrices of shape (d, s), which have k rows with any entry between them.

    rows:    (k, s), those rows
    sizes:   how many of them each matrix has
    summing: (d, k), which adds up the rows that have the same place in their matrices
    """

    rows: SparseMatrix
    sizes: list[int]
    summing: SparseMatrix


def stacked(matrices: Sequence[SparseMatrix]) -> Stack:
    first = matrices[0]
    lengths = torch.stack([matrix.csr.indptr.diff() for matrix in matrices])
    filled = lengths > 0
    indptr = pad(lengths[filled].cumsum(0), (1, 0))
    indices = torch.cat([matrix.csr.indices for matrix in matrices])
    values = torch.cat([matrix.values for matrix in matrices])
    rows = CSR(indptr, indices, first.csr.columns, accelerations=first.csr.accelerations)

    places = filled.nonzero()[:, 1].int()
    one_each = torch.arange(len(places) + 1, device=places.device)
    placing = CSR(one_each, places, first.csr.rows, accelerations=first.csr.accelerations)
    summing = SparseMatrix(placing, values.new_ones(len(places)), first.reused).transposed
    return Stack(SparseMatrix(rows, values, first.reused), filled.sum(1).tolist(), summing)
