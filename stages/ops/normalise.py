"""Scaling the rows and columns of a sparse matrix, on the device that holds it."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from graphmill.ops import backend
from graphmill.ops.backend import array
from graphmill.ops.cpu.jit import kernel
from graphmill.ops.csr import CSR


def inverse_power(degrees: Tensor, exponent: float) -> Tensor:
    """degrees^−exponent. A degree of 0 gives 0, unless the exponent is 0 too."""
    if not exponent:
        return torch.ones_like(degrees)
    if not backend.on_numba(degrees):
        return degrees.reciprocal().where(degrees > 0, 0) ** exponent
    # numpy's root is correctly rounded on every processor. torch's comes from a vendor's library.
    values = degrees.numpy()
    inverse = np.divide(1, values, out=np.zeros_like(values), where=values > 0)
    return torch.from_numpy(inverse**exponent)


def scaled(
    csr: CSR, values: Tensor, left: Tensor, right: Tensor, loops: Tensor
) -> tuple[CSR, Tensor]:
    """The structure and the values of diag(left) (M + L) diag(right), with M = (csr, values).

    L adds self loops to the last k rows of M: the i-th of them gets loops[i] in column i.
    values: (m,), left: (rows,), right: (columns,), loops: (k,), where k may be 0
    """
    if backend.on_numba(values):
        factors = map(array, (values, left, right, loops))
        result = _scale(csr.arrays.indptr, csr.arrays.indices, *factors)
        indptr, indices, values = map(torch.from_numpy, result)
    else:
        indptr, indices, values = _scale_by_torch(csr, values, left, right, loops)
    return replace(csr, indptr=indptr, indices=indices), values


def _scale_by_torch(
    csr: CSR, values: Tensor, left: Tensor, right: Tensor, loops: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    rows, columns = csr.coordinates
    values = left[rows] * values * right[columns]
    if not len(loops):
        return csr.indptr, csr.indices, values

    first_with_loop = csr.rows - len(loops)
    loops_before = (torch.arange(csr.rows + 1, device=csr.device) - first_with_loop).clamp(min=0)
    indptr = csr.indptr + loops_before
    # A self loop comes first in its row, as in the CPU kernel.
    entry_places = torch.arange(csr.entries, device=csr.device) + loops_before[rows + 1]
    places = torch.cat([entry_places, indptr[first_with_loop:-1]])
    loop_columns = torch.arange(len(loops), dtype=torch.int32, device=csr.device)
    indices = torch.cat([csr.indices, loop_columns])
    values = torch.cat([values, left[first_with_loop:] * loops * right[: len(loops)]])
    return indptr, indices.index_copy(0, places, indices), values.index_copy(0, places, values)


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
    first_with_loop = rows - len(loops)
    new_indptr = np.zeros(rows + 1, np.int64)
    new_indices = np.empty(len(indices) + len(loops), np.int32)
    new_values = np.empty(len(new_indices), np.float32)
    place = 0
    for row in range(rows):
        if row >= first_with_loop:
            column = row - first_with_loop
            new_indices[place] = column
            new_values[place] = left[row] * loops[column] * right[column]
            place += 1
        # Unsigned indices spare numba the check for negative ones.
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            source = np.uint32(indices[entry])
            new_indices[np.uint64(place)] = source
            new_values[np.uint64(place)] = left[row] * values[entry] * right[source]
            place += 1
        new_indptr[row + 1] = place
    return new_indptr, new_indices, new_values
