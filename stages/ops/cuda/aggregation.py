"""Sum and max aggregation in Triton.

Long rows are split into segments, so that a hub does not keep one thread block busy after the rest.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..csr import CSR

MAX_SEGMENT_LENGTH = 512
# The size of the tile that a Triton program reads at a time.
TILE_NONZEROS = 16
MAX_TILE_COLUMNS = 128


class Segments(NamedTuple):
    """Rows split into segments: segment j is the non-zeros [starts[j], stops[j]) of row rows[j].

    The first `n_rows` segments begin the rows, and the others continue long rows.
    """

    rows: Tensor
    starts: Tensor
    stops: Tensor
    n_rows: int

    def launch_options(self, width: int) -> tuple[tuple[int, int], dict[str, int]]:
        """Return a kernel's launch grid, and the non-zeros and columns of its tile."""
        tile_width = min(triton.next_power_of_2(width), MAX_TILE_COLUMNS)
        tile = {"TILE_EDGES": TILE_NONZEROS, "TILE_WIDTH": tile_width}
        return (len(self.rows), triton.cdiv(width, tile_width)), tile

    def row_sums(self, sums: Tensor) -> Tensor:
        """Add up the sums of each row's segments, in place: (segments, …) → (rows, …)."""
        n_rows = self.n_rows
        return sums[:n_rows].index_add_(0, self.rows[n_rows:], sums[n_rows:].clone())


_cache: WeakKeyDictionary[CSR, Segments] = WeakKeyDictionary()


def segments_of(csr: CSR) -> Segments:
    if csr not in _cache:
        continuations = (csr.indptr.diff() - 1).clamp(min=0) // MAX_SEGMENT_LENGTH
        long_rows = torch.repeat_interleave(continuations)
        first_of_row = (continuations.cumsum(0) - continuations)[long_rows]
        within_row = 1 + torch.arange(len(long_rows), device=csr.device) - first_of_row
        rows = torch.cat([torch.arange(csr.n_rows, device=csr.device), long_rows])
        later_starts = csr.indptr[long_rows] + within_row * MAX_SEGMENT_LENGTH
        starts = torch.cat([csr.indptr[:-1], later_starts])
        stops = torch.minimum(starts + MAX_SEGMENT_LENGTH, csr.indptr[rows + 1])
        _cache[csr] = Segments(rows, starts, stops, csr.n_rows)
    return _cache[csr]


def product(csr: CSR, values: Tensor, x: Tensor) -> Tensor:
    """Multiply the matrix by x (n_src, width). x may be bfloat16; the sums are always float32."""
    segments = segments_of(csr)
    width = x.shape[1]
    out = x.new_empty(len(segments.rows), width, dtype=torch.float32)
    grid, tile = segments.launch_options(width)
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
    TILE_EDGES: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    segment = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * TILE_WIDTH + tl.arange(0, TILE_WIDTH)
    start = tl.load(starts + segment)
    stop = tl.load(stops + segment)
    total = tl.zeros((TILE_EDGES, TILE_WIDTH), tl.float32)
    while start < stop:
        nonzeros = start + tl.arange(0, TILE_EDGES)
        sources = tl.load(indices + nonzeros, nonzeros < stop, 0).to(tl.int64)
        weights = tl.load(values + nonzeros, nonzeros < stop, 0)
        mask = (nonzeros < stop)[:, None] & (columns < width)[None, :]
        rows = tl.load(x + sources[:, None] * width + columns[None, :], mask, 0)
        total += weights[:, None] * rows.to(tl.float32)
        start += TILE_EDGES
    tl.store(out + segment * width + columns, tl.sum(total, 0), columns < width)


def row_maximum(csr: CSR, x: Tensor, weights: Tensor | None = None) -> Tensor:
    """Max-aggregate x (n_src, width) to (n_dst, width), with 0 for an empty row.

    Edges of weight 0 are masked. The kernel finds the argmax, and torch gathers the values.
    """
    segments = segments_of(csr)
    width = x.shape[1]
    partial_max = x.new_empty(len(segments.rows), width)
    argmax = torch.empty_like(partial_max, dtype=torch.int64)
    grid, tile = segments.launch_options(width)
    structure = (segments.starts, segments.stops, csr.indices)
    _argmax[grid](*structure, weights, x.detach().contiguous(), partial_max, argmax, width, **tile)
    if len(partial_max) > csr.n_rows:  # reduce over the segments of each long row
        rows = segments.rows[:, None].expand_as(partial_max)
        maxima = partial_max[: csr.n_rows].scatter_reduce(0, rows, partial_max, "amax")
        argmax = argmax.where(partial_max == maxima[segments.rows], -1)
        argmax = argmax[: csr.n_rows].scatter_reduce(0, rows, argmax, "amax")
    return x.gather(0, argmax.clamp(min=0)).where(argmax >= 0, 0)


@triton.jit
def _argmax(
    starts: tl.tensor,
    stops: tl.tensor,
    indices: tl.tensor,
    weights: tl.tensor,
    x: tl.tensor,
    partial_max: tl.tensor,
    argmax: tl.tensor,
    width: int,
    TILE_EDGES: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    segment = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * TILE_WIDTH + tl.arange(0, TILE_WIDTH)
    start = tl.load(starts + segment)
    stop = tl.load(stops + segment)
    largest = tl.full((TILE_EDGES, TILE_WIDTH), float("-inf"), tl.float32)
    largest_sources = tl.full((TILE_EDGES, TILE_WIDTH), -1, tl.int32)
    while start < stop:
        nonzeros = start + tl.arange(0, TILE_EDGES)
        is_valid = nonzeros < stop
        if weights is not None:
            is_valid = is_valid & (tl.load(weights + nonzeros, is_valid, 0) > 0)
        sources = tl.load(indices + nonzeros, is_valid, 0)
        mask = is_valid[:, None] & (columns < width)[None, :]
        messages = tl.load(x + sources[:, None].to(tl.int64) * width + columns[None, :], mask, 0)
        # Treat NaN as the maximum, so that it propagates.
        messages = tl.where(messages != messages, float("inf"), messages)
        is_larger = mask & (messages >= largest)
        largest = tl.where(is_larger, messages, largest)
        largest_sources = tl.where(is_larger, sources[:, None], largest_sources)
        start += TILE_EDGES
    maximum = tl.max(largest, 0)
    best_source = tl.max(tl.where(largest == maximum[None, :], largest_sources, -1), 0)
    offset = segment * width + columns
    tl.store(partial_max + offset, maximum, columns < width)
    tl.store(argmax + offset, best_source, columns < width)
