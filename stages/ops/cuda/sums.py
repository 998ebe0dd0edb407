"""The product of a sparse and a dense matrix."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..csr import CSR
from .segments import segments_of


def product(csr: CSR, values: Tensor, x: Tensor) -> Tensor:
    """(columns, width) → (rows, width). x may be bf16, and the sums are float32 either way."""
    segments = segments_of(csr)
    width = x.shape[1]
    out = x.new_empty(len(segments.rows), width, dtype=torch.float32)
    grid, tile = segments.launch(width)
    structure = (segments.starts, segments.stops, csr.indices)
    _gather[grid](*structure, values.contiguous(), x.contiguous(), out, width, **tile)
    return segments.row_sums(out)


@triton.jit
def _gather(
    starts: tl.tensor,
    stops: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    x: tl.tensor,
    out: tl.tensor,
    width: int,
    E: tl.constexpr,
    C: tl.constexpr,
) -> None:
    segment = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * C + tl.arange(0, C)
    start = tl.load(starts + segment)
    stop = tl.load(stops + segment)
    total = tl.zeros((E, C), tl.float32)
    while start < stop:
        entries = start + tl.arange(0, E)
        sources = tl.load(indices + entries, entries < stop, 0).to(tl.int64)
        weights = tl.load(values + entries, entries < stop, 0)
        inside = (entries < stop)[:, None] & (columns < width)[None, :]
        rows = tl.load(x + sources[:, None] * width + columns[None, :], inside, 0)
        total += weights[:, None] * rows.to(tl.float32)
        start += E
    tl.store(out + segment * width + columns, tl.sum(total, 0), columns < width)
