"""Max aggregation. The kernel finds the winning sources, and torch's gather does the rest."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..csr import CSR
from .segments import segments_of


def row_maximum(csr: CSR, x: Tensor, weights: Tensor | None = None) -> Tensor:
    """(columns, width) → (rows, width), with 0 for an empty row. A weight of 0 hides its entry."""
    segments = segments_of(csr)
    width = x.shape[1]
    best = x.new_empty(len(segments.rows), width)
    winners = torch.empty_like(best, dtype=torch.int64)
    grid, tile = segments.launch(width)
    structure = (segments.starts, segments.stops, csr.indices)
    _winners[grid](*structure, weights, x.detach().contiguous(), best, winners, width, **tile)
    if len(best) > csr.rows:  # some rows have several segments, whose winners now compete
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
    segment = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * C + tl.arange(0, C)
    start = tl.load(starts + segment)
    stop = tl.load(stops + segment)
    largest = tl.full((E, C), float("-inf"), tl.float32)
    largest_sources = tl.full((E, C), -1, tl.int32)
    while start < stop:
        entries = start + tl.arange(0, E)
        counted = entries < stop
        if weights is not None:
            counted = counted & (tl.load(weights + entries, counted, 0) > 0)
        sources = tl.load(indices + entries, counted, 0)
        inside = counted[:, None] & (columns < width)[None, :]
        messages = tl.load(x + sources[:, None].to(tl.int64) * width + columns[None, :], inside, 0)
        # A NaN wins, so that it is not hidden.
        messages = tl.where(messages != messages, float("inf"), messages)
        better = inside & (messages >= largest)
        largest = tl.where(better, messages, largest)
        largest_sources = tl.where(better, sources[:, None], largest_sources)
        start += E
    peak = tl.max(largest, 0)
    winner = tl.max(tl.where(largest == peak[None, :], largest_sources, -1), 0)
    place = segment * width + columns
    tl.store(best + place, peak, columns < width)
    tl.store(winners + place, winner, columns < width)
