"""The Triton kernel of fused attention. ops/attention.py derives the sums.

For an edge u → v, `a` and `b` are the target's and the source's terms of the logit
e = LeakyReLU(a_v + b_u). α is the attention coefficient, w the edge weight, k the dropout factor,
z the message, and s the derivative of the LeakyReLU. A `sloped` sum is weighted by s.
`d` is D_v = ⟨∂y_v, y_v⟩ in the backward pass, and None selects the forward pass.
"""

import numpy as np
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import leaky_relu

from ..attention import NEGATIVE_SLOPE
from ..sparse import SparseMatrix
from .aggregation import row_maximum, segments_of


def forward_sums(
    matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float, key: np.uint64
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return y, Σ s k α z, Σ s α and the log of the softmax's denominator."""
    max_logit = leaky_relu(a + row_maximum(matrix.csr, b, matrix.values), NEGATIVE_SLOPE)
    y, sloped_y, total, sloped_total = row_sums(matrix, z, a, b, max_logit, None, rate, key)
    scale = total.reciprocal().where(total != 0, 0)
    log_total = max_logit + total.log()
    return y * scale[:, None], sloped_y * scale[:, None], sloped_total * scale, log_total


def row_sums(
    matrix: SparseMatrix,
    x: Tensor,
    a: Tensor,
    b: Tensor,
    shift: Tensor,
    d: Tensor | None,
    rate: float,
    key: np.uint64,
) -> list[Tensor]:
    """Return Σ k p x, Σ s k p x, Σ p and Σ s p (Σ s p D given `d`), for p = w exp(e − shift)."""
    segments = segments_of(matrix.csr)
    n_heads = x.shape[2]
    width = x[0].numel()
    shapes = (x.shape[1:], x.shape[1:], (n_heads,), (n_heads,))
    outputs = [x.new_empty(len(segments.rows), *shape) for shape in shapes]
    grid, tile = segments.launch_options(width)
    structure = (segments.rows, segments.starts, segments.stops, matrix.csr.indices)
    inputs = (matrix.values, x, a, b, shift, d)
    scalars = (width, n_heads, float(rate), int(key) % 2**31, NEGATIVE_SLOPE)
    _attend[grid](*structure, *inputs, *outputs, *scalars, HAS_DROPOUT=rate > 0, **tile)
    return list(map(segments.row_sums, outputs))


@triton.jit(do_not_specialize=["seed"])
def _attend(
    rows: tl.tensor,
    starts: tl.tensor,
    stops: tl.tensor,
    indices: tl.tensor,
    values: tl.tensor,
    x: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    shift: tl.tensor,
    d: tl.tensor,
    sums: tl.tensor,
    sloped_sums: tl.tensor,
    totals: tl.tensor,
    sloped_totals: tl.tensor,
    width: int,
    n_heads: int,
    rate: float,
    seed: int,
    slope: float,
    HAS_DROPOUT: tl.constexpr,
    TILE_EDGES: tl.constexpr,
    TILE_WIDTH: tl.constexpr,
) -> None:
    segment = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * TILE_WIDTH + tl.arange(0, TILE_WIDTH)
    start = tl.load(starts + segment)
    stop = tl.load(stops + segment)
    head = (columns % n_heads)[None, :]
    in_row = tl.load(rows + segment) * n_heads + head + tl.zeros((TILE_EDGES, TILE_WIDTH), tl.int64)
    message_sum = tl.zeros((TILE_EDGES, TILE_WIDTH), tl.float32)
    sloped_sum = tl.zeros((TILE_EDGES, TILE_WIDTH), tl.float32)
    total = tl.zeros((TILE_EDGES, TILE_WIDTH), tl.float32)
    sloped_total = tl.zeros((TILE_EDGES, TILE_WIDTH), tl.float32)
    while start < stop:
        nonzeros = start + tl.arange(0, TILE_EDGES)
        neighbours = tl.load(indices + nonzeros, nonzeros < stop, 0).to(tl.int64)[:, None]
        weights = tl.load(values + nonzeros, nonzeros < stop, 0)[:, None]
        mask = (weights > 0) & (columns < width)[None, :]
        if d is None:  # the forward pass, whose rows are the targets v
            v = in_row
            u = neighbours * n_heads + head
        else:
            v = neighbours * n_heads + head
            u = in_row
        logits = tl.load(a + v, mask, 0) + tl.load(b + u, mask, 0)
        slopes = tl.where(logits > 0, 1.0, slope)
        p = weights * tl.exp(slopes * logits - tl.load(shift + v, mask, 0))
        total += p
        sloped_total += slopes * p if d is None else slopes * p * tl.load(d + v, mask, 0)
        if HAS_DROPOUT:
            zero = tl.zeros((TILE_EDGES, TILE_WIDTH), tl.uint32)
            bits, _, _, _ = tl.philox(seed, v.to(tl.uint32), u.to(tl.uint32), zero, zero)
            p = tl.where(tl.uint_to_uniform_float(bits) >= rate, p / (1 - rate), 0.0)
        messages = p * tl.load(x + neighbours * width + columns[None, :], mask, 0)
        message_sum += messages
        sloped_sum += slopes * messages
        start += TILE_EDGES
    tl.store(sums + segment * width + columns, tl.sum(message_sum, 0), columns < width)
    tl.store(sloped_sums + segment * width + columns, tl.sum(sloped_sum, 0), columns < width)
    tl.store(totals + segment * n_heads + columns, tl.sum(total, 0), columns < n_heads)
    tl.store(
        sloped_totals + segment * n_heads + columns, tl.sum(sloped_total, 0), columns < n_heads
    )
