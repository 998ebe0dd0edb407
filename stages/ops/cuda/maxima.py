"""Max aggregation. The kernel finds the winning sources, and torch's gather does the rest."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphmill.ops.csr import CSR
from graphmill.ops.cuda.segments import segments_of


def row_maximum(csr: CSR, x: Tensor, weights: Tensor | None = None) -> Tensor:
    """(columns, width) → (rows, width), with 0 for an empty row. A weight of 0 hides its entry."""
    segments, width = segments_of(csr, x.device), x.shape[1]
    best = x.new_empty(len(segments.rows), width)
    winners = torch.empty_like(best, dtype=torch.int64)
    grid, tile = segments.launch(width)
    _winners[grid](*segments[1:4], weights, x.detach().contiguous(), best, winners, width, **tile)
    if len(best) > csr.rows:
        rows = segments.rows[:, None].expand_as(best)
        peaks = best[: csr.rows].scatter_reduce(0, rows, best, "amax")
        winners = winners.where(best == peaks[segments.rows], -1)
        winners = winners[: csr.rows].scatter_reduce(0, rows, winners, "amax")
    return x.gather(0, winners.clamp(min=0)).where(winners >= 0, 0)


@triton.jit
def _winners(
    starts: tl.tensor,
    stops: tl.tensor,
    indices: tl.tensor,
    weights: tl.tensor,
    x: tl.tensor,
    best: tl.tensor,
    winners: tl.tensor,
    width: int,
    E: tl.constexpr,
    C: tl.constexpr,
) -> None:
    segment, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * C + tl.arange(0, C)
    start, stop = tl.load(starts + segment), tl.load(stops + segment)
    held, holders = tl.full((E, C), float("-inf"), tl.float32), tl.full((E, C), -1, tl.int32)
    while start < stop:
        entries = start + tl.arange(0, E)
        counted = entries < stop
        if weights is not None:
            counted = counted & (tl.load(weights + entries, counted, 0) > 0)
        sources = tl.load(indices + entries, counted, 0)
        inside = counted[:, None] & (columns < width)[None, :]
        offered = tl.load(x + sources[:, None].to(tl.int64) * width + columns[None, :], inside, 0)
        offered = tl.where(offered != offered, float("inf"), offered)  # so that a NaN is not hidden
        better = inside & (offered >= held)
        held, holders = tl.where(better, offered, held), tl.where(better, sources[:, None], holders)
        start += E
    peak, place = tl.max(held, 0), segment * width + columns
    tl.store(best + place, peak, columns < width)
    tl.store(
        winners + place, tl.max(tl.where(held == peak[None, :], holders, -1), 0), columns < width
    )
