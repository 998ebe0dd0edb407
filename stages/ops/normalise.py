"""Normalising a sparse matrix by its nodes' degrees, on the device that holds it."""

import numpy as np
import torch
from torch import Tensor

from . import backend
from .cpu.jit import kernel
from .csr import CSR

# The powers of D̃⁻¹ on the left and on the right of Ã.
EXPONENTS = {"sum": (0.0, 0.0), "mean": (1.0, 0.0), "symmetric": (0.5, 0.5)}
# To the kernel, an empty array stands for all ones.
_ONES = np.empty(0, np.float32)


def normalised(
    csr: CSR,
    values: Tensor | None,
    degrees: Tensor,
    normalisation: str,
    loops: bool,
    loop_values: Tensor | None = None,
) -> tuple[CSR, Tensor]:
    """The structure and the values of D̃^-p Ã D̃^-q, with p and q from `EXPONENTS`.

    Ã is A = (csr, values), and D̃ is `degrees` (s,). With `loops`, D̃ is larger by 1 and each of Ã's
    d rows gains a self loop with its entry of `loop_values` (d,). None stands for all ones. A
    degree of 0 has the inverse 0.

    A circuit's matrix has k further rows before those d, and k further columns after those s. They
    are neither scaled nor given loops.
    """
    exponents = EXPONENTS[normalisation]
    if backend.on_numba(degrees):
        indptr, indices, scaled = _normalise(
            *csr.arrays,
            _ONES if values is None else values.numpy(),
            degrees.numpy(),
            *exponents,
            loops,
            _ONES if loop_values is None else loop_values.numpy(),
        )
        return CSR.from_numpy(indptr, indices, csr.columns, csr.groups), torch.from_numpy(scaled)
    return _by_torch(csr, values, degrees, exponents, loops, loop_values)


def _by_torch(
    csr: CSR,
    values: Tensor | None,
    degrees: Tensor,
    exponents: tuple[float, float],
    loops: bool,
    loop_values: Tensor | None,
) -> tuple[CSR, Tensor]:
    further = csr.columns - len(degrees)
    destinations = csr.rows - further
    degrees = degrees + int(loops)
    inverse = degrees.reciprocal().where(degrees > 0, 0)
    unscaled = degrees.new_ones(further)
    left = torch.cat([unscaled, inverse[:destinations] ** exponents[0]])
    right = torch.cat([inverse ** exponents[1], unscaled])
    rows, columns = csr.coordinates
    values = left[rows] * (1 if values is None else values) * right[columns]
    if not loops:
        return csr, values

    loops_before = (torch.arange(csr.rows + 1, device=csr.device) - further).clamp(min=0)
    indptr = csr.indptr + loops_before
    # A self loop comes first in its row, as in the CPU kernel.
    entry_places = torch.arange(csr.entries, device=csr.device) + loops_before[rows + 1]
    places = torch.cat([entry_places, indptr[further:-1]])
    loop_columns = torch.arange(destinations, dtype=torch.int32, device=csr.device)
    diagonal = left[further:] * (1 if loop_values is None else loop_values) * right[:destinations]
    indices = torch.cat([csr.indices, loop_columns])
    values = torch.cat([values, diagonal])
    with_loops = csr.like(indptr, indices.index_copy(0, places, indices), csr.columns)
    return with_loops, values.index_copy(0, places, values)


@kernel
def _inverse_powers(degrees: np.ndarray, loops: bool, exponent: float, out: np.ndarray) -> None:
    """out = (degrees + loops)^−exponent, for the exponent 1 or ½. For 0, `out` is left as it is."""
    for node in range(len(degrees) if exponent else 0):
        degree = degrees[node] + np.float32(loops)
        inverse = np.float32(1) / degree if degree > 0 else np.float32(0)
        out[node] = inverse if exponent == 1 else np.sqrt(inverse)


@kernel
def _normalise(
    indptr: np.ndarray,
    indices: np.ndarray,
    columns: int,
    values: np.ndarray,
    degrees: np.ndarray,
    left_exponent: float,
    right_exponent: float,
    loops: bool,
    loop_values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = len(indptr) - 1
    further = columns - len(degrees)
    destinations = rows - further
    left = np.ones(rows, np.float32)
    right = np.ones(columns, np.float32)
    _inverse_powers(degrees[:destinations], loops, left_exponent, left[further:])
    _inverse_powers(degrees, loops, right_exponent, right)

    new_indptr = np.zeros(rows + 1, np.int64)
    new_indices = np.empty(len(indices) + (destinations if loops else 0), np.int32)
    new_values = np.empty(len(new_indices), np.float32)
    place = 0
    for row in range(rows):
        if loops and row >= further:
            column = row - further
            value = loop_values[column] if len(loop_values) else np.float32(1)
            new_indices[place] = column
            new_values[place] = left[row] * value * right[column]
            place += 1
        # Unsigned indices spare numba the check for negative ones.
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            source = np.uint32(indices[entry])
            value = values[entry] if len(values) else np.float32(1)
            new_indices[np.uint64(place)] = source
            new_values[np.uint64(place)] = left[row] * value * right[source]
            place += 1
        new_indptr[row + 1] = place
    return new_indptr, new_indices, new_values
