"""GAT's attention (Veličković et al. 2018), fused so that nothing is stored per edge.

For one head and an edge u → v, with weight w and dropout factor k (0 or 1 / (1 − rate)):

    e_vu = LeakyReLU(a_v + b_u)      α_vu = w_vu exp(e_vu) / Σ_u' w_vu' exp(e_vu')
    y_v = Σ_u k_vu α_vu z_u

With g = ∂y, D_v = ⟨g_v, y_v⟩ and s_vu the slope of the LeakyReLU at that edge, the gradients are

    ∂z_u = Σ_v k α g_v
    ∂b_u = ⟨z_u, Σ_v s k α g_v⟩ − Σ_v s α D_v
    ∂a_v = ⟨g_v, Σ_u s k α z_u⟩ − D_v Σ_u s α

Each sum runs along one row of the matrix or of its transpose, so threads never share an output.

The CPU kernel serves both passes, and computes all heads at once in the lanes of a SIMD vector. So
the heads are the last axis, their count is a power of two, and they are tiled to a cache line.
"""

from typing import Any

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor
from torch.nn import functional

from . import backend
from .backend import array
from .cpu import vector
from .cpu.jit import csr_thread_range, inlined, parallel_kernel
from .cpu.panels import prefetch_ahead
from .cpu.random import mix
from .cpu.vector import CACHE_LINE, load, store, tiled, where_positive, zeros
from .sparse import SparseMatrix, require_rows

NEGATIVE_SLOPE = 0.2
# The column offsets of each node's cache lines of scalars. A destination has three, which hold a,
# log Σ w exp(e) and D. A source has only the first, which holds b.
SCORE = 0
SHIFT = CACHE_LINE
INNER = 2 * CACHE_LINE
# The dropout rate, and the PRNG key from which both passes draw the same mask.
EdgeDropout = tuple[float, np.uint64]


def attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float = 0.0) -> Tensor:
    """Compute y (n_dst, heads, width) for an (n_dst, n_src) matrix, with attention dropout `rate`.

    z is (n_src, heads, width), a is (n_dst, heads) and b is (n_src, heads).
    """
    rows, columns = matrix.shape
    require_rows(z, columns)
    require_rows(a, rows)
    require_rows(b, columns)
    if not (matrix.csr.on_triton or backend.on_numba(z)):
        return _torch_attention(matrix, z, a, b, rate)

    heads = a.shape[1]
    if heads > CACHE_LINE:  # the kernels take at most 16
        chunks = zip(*(x.split(CACHE_LINE, 1) for x in (z, a, b)), strict=True)
        return torch.cat([attention(matrix, z, a, b, rate) for z, a, b in chunks], 1)
    padding = 2 ** (heads - 1).bit_length() - heads
    inputs = [functional.pad(x, (0, padding)) if padding else x for x in (z.mT, a, b)]
    dropout = (rate, backend.draw_key() if rate else np.uint64(0))
    with_slopes = torch.is_grad_enabled() and a.requires_grad
    y = _Attention.apply(*(x.contiguous() for x in inputs), matrix, dropout, with_slopes)
    return (y[..., :heads] if padding else y).mT


def segment_softmax(scores: Tensor, index: Tensor, segments: int) -> Tensor:
    """Apply softmax to `scores` (nnz, heads) within segments. `index` (nnz,) has their ids."""
    floor = scores.new_full((segments, scores.shape[1]), torch.finfo(scores.dtype).min)
    peaks = floor.scatter_reduce(0, index[:, None].expand_as(scores), scores.detach(), "amax")
    p = (scores - peaks.index_select(0, index)).exp()
    # A segment's largest term is 1, so the clamp changes only segments whose weights are all 0.
    return p / torch.zeros_like(floor).index_add(0, index, p).clamp_min(1).index_select(0, index)


def _torch_attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float) -> Tensor:
    """Compute attention with torch's own operators, which store a message per edge."""
    rows, columns = matrix.csr.coordinates
    e = functional.leaky_relu(a[rows] + b[columns], NEGATIVE_SLOPE) + matrix.values.log()[:, None]
    messages = functional.dropout(segment_softmax(e, rows, len(a)), rate)[..., None] * z[columns]
    return z.new_zeros(len(a), *z.shape[1:]).index_add(0, rows, messages)


class _Attention(torch.autograd.Function):
    """Attention with the heads last: z is (n_src, width, heads), y is (n_dst, width, heads).

    A `sloped_` sum has the LeakyReLU's slope s as a factor in each term: `sloped_y` is Σ s k α z,
    `sloped_total` is Σ s α, `sloped_g` is Σ s k α g and `sloped_d` is Σ s α D.
    """

    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        a: Tensor,
        b: Tensor,
        matrix: SparseMatrix,
        dropout: EdgeDropout,
        with_slopes: bool,
    ) -> Tensor:
        if matrix.csr.on_triton:
            from .cuda.attention import forward_sums

            y, sloped_y, sloped_total, log_total = forward_sums(matrix, z, a, b, *dropout)
        else:
            lines = _cache_lines(a, a, a)  # the kernel overwrites the last two
            y, sloped_y, sloped_total = _sums(
                matrix, lines, _cache_lines(b), z, dropout, backward=False, with_slopes=with_slopes
            )
            peak, total = (lines[:, start : start + a.shape[1]] for start in (SHIFT, INNER))
            log_total = peak + total.log()
        ctx.save_for_backward(z, a, b, y, sloped_y, sloped_total, log_total)
        ctx.matrix = matrix
        ctx.dropout = dropout
        return y

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        z, a, b, y, sloped_y, sloped_total, log_total = ctx.saved_tensors
        g = g.contiguous()
        d = (g * y).sum(1)
        transposed = ctx.matrix.transposed
        if transposed.csr.on_triton:
            from .cuda.attention import row_sums

            dz, sloped_g, _, sloped_d = row_sums(transposed, g, a, b, log_total, d, *ctx.dropout)
        else:
            lines = _cache_lines(b), _cache_lines(a, log_total, d)
            dz, sloped_g, sloped_d = _sums(
                transposed, *lines, g, ctx.dropout, backward=True, with_slopes=True
            )
        da = (g * sloped_y).sum(1) - d * sloped_total if ctx.needs_input_grad[1] else None
        db = (z * sloped_g).sum(1) - sloped_d
        return dz, da, db, None, None, None


def _cache_lines(*parts: Tensor) -> Tensor:
    """Tile each (n, heads) part to a cache line and concatenate them: (n, 16 · len(parts))."""
    return torch.stack(parts, 1).repeat(1, 1, CACHE_LINE // parts[0].shape[1]).flatten(1)


def _sums(
    matrix: SparseMatrix,
    row_lines: Tensor,
    column_lines: Tensor,
    x: Tensor,
    dropout: EdgeDropout,
    backward: bool,
    with_slopes: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sum along each row: Σ k α x; Σ s k α x if `with_slopes`; Σ s α (Σ s α D if `backward`)."""
    rows = len(row_lines)
    heads = x.shape[2]
    sums = x.new_empty(rows, *x.shape[1:])
    sloped_sums = x.new_empty(rows if with_slopes else 0, *x.shape[1:])
    totals = x.new_empty(rows, CACHE_LINE)
    tensors = (row_lines, column_lines, x, sums, sloped_sums, totals)
    tables = tuple(array(tensor.flatten(1)) for tensor in tensors)
    _attend(*matrix.schedule, tables, *dropout, heads, backward, get_num_threads())
    return sums, sloped_sums, totals[:, :heads]


@inlined
def _slopes(logits: Any) -> Any:
    return where_positive(logits, zeros(CACHE_LINE) + 1, zeros(CACHE_LINE) + NEGATIVE_SLOPE)


@inlined
def _max_logit(sources: np.ndarray, weights: np.ndarray, a: Any, column_lines: np.ndarray) -> Any:
    """Return the row's largest logit e. LeakyReLU is monotonic, so it has the largest b."""
    top = zeros(CACHE_LINE) - 1e38
    for nonzero in range(len(weights)):
        if weights[nonzero] > 0:
            b = load(top, column_lines, sources[nonzero], SCORE, CACHE_LINE)
            top = where_positive(b - top, b, top)
    return _slopes(a + top) * (a + top)


@inlined
def _attend_panel(
    like: Any, used: int, column: int, row: int, edges: Any, tables: Any, options: Any
) -> int:
    """Sum `used` columns of one row, from `column` on. Returns the next column."""
    sources, weights = edges
    row_lines, column_lines, x, sums, sloped_sums, totals = tables
    rate, key, heads, backward = options
    summed = sloped_summed = like
    total = sloped_total = zeros(CACHE_LINE)
    score = load(total, row_lines, row, SCORE, CACHE_LINE)
    shift = total if backward else load(total, row_lines, row, SHIFT, CACHE_LINE)
    for nonzero in range(len(weights)):
        prefetch_ahead(like, used, x, sources, nonzero, column)
        if weights[nonzero] == 0:
            continue
        neighbour = np.int64(sources[nonzero])
        logits = score + load(total, column_lines, neighbour, SCORE, CACHE_LINE)
        if backward:
            shift = load(total, column_lines, neighbour, SHIFT, CACHE_LINE)
        slopes = _slopes(logits)
        p = vector.exp(slopes * logits - shift) * weights[nonzero]
        total = total + p
        sloped = slopes * p
        if backward:
            sloped = sloped * load(total, column_lines, neighbour, INNER, CACHE_LINE)
        sloped_total = sloped_total + sloped
        if rate:
            edge = (neighbour << 32) + row if backward else (row << 32) + neighbour
            noise = vector.uniforms(total, mix(key, edge), heads)
            p = where_positive(noise - rate, p * (1 / (1 - rate)), zeros(CACHE_LINE))
        message = load(like, x, neighbour, column, used)
        summed = summed + tiled(p, like) * message
        sloped_summed = sloped_summed + tiled(slopes * p, like) * message
    scale = zeros(CACHE_LINE) + 1
    if not backward:  # the forward pass has yet to divide by the softmax's denominator
        store(total, row_lines, row, INNER, CACHE_LINE)
        scale = where_positive(total, vector.reciprocal(total), total)
    store(summed * tiled(scale, like), sums, row, column, used)
    store(sloped_total * scale, totals, row, 0, CACHE_LINE)
    if len(sloped_sums):
        store(sloped_summed * tiled(scale, like), sloped_sums, row, column, used)
    return column + used


@inlined
def _attend_row(row: int, edges: Any, tables: Any, options: Any) -> None:
    row_lines, column_lines, x = tables[:3]
    _, _, _, backward = options
    if not backward:
        a = load(zeros(CACHE_LINE), row_lines, row, SCORE, CACHE_LINE)
        store(_max_logit(edges[0], edges[1], a, column_lines), row_lines, row, SHIFT, CACHE_LINE)
    width = x.shape[1]
    column = np.int64(0)
    while width - column > CACHE_LINE:
        used = min(64, width - column)
        column = _attend_panel(zeros(64), used, column, row, edges, tables, options)
    if width > column:
        _attend_panel(zeros(CACHE_LINE), width - column, column, row, edges, tables, options)


@parallel_kernel
def _attend(
    rows: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    tables: tuple[np.ndarray, ...],
    rate: float,
    key: np.uint64,
    heads: int,
    backward: bool,
    threads: int,
) -> None:
    # A parallel loop cannot capture this tuple of arrays, so it is unpacked and rebuilt inside.
    row_lines, column_lines, x, sums, sloped_sums, totals = tables
    for thread in prange(threads):
        first, last = csr_thread_range(indptr, thread, threads)
        for position in range(first, last):
            edges = (indices[indptr[position] :], values[indptr[position] : indptr[position + 1]])
            row = rows[position] if len(rows) else position
            arrays = (row_lines, column_lines, x, sums, sloped_sums, totals)
            _attend_row(row, edges, arrays, (rate, key, heads, backward))
