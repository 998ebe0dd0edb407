"""GAT's attention (Veličković et al. 2018), fused so that nothing is stored per edge.

For one head and an edge u → v, with weight w and dropout factor k (0 or 1 / (1 − rate)):

    e_vu = LeakyReLU(a_v + b_u)      α_vu = w_vu exp(e_vu) / Σ_u' w_vu' exp(e_vu')
    y_v = Σ_u k_vu α_vu z_u

With g = ∂y, D_v = ⟨g_v, y_v⟩ and s_vu the slope of the LeakyReLU at that edge, the gradients are

    ∂z_u = Σ_v k α g_v
    ∂b_u = ⟨z_u, Σ_v s k α g_v⟩ − Σ_v s α D_v
    ∂a_v = ⟨g_v, Σ_u s k α z_u⟩ − D_v Σ_u s α

Each sum runs along one row of the matrix or of its transpose, so threads never share an output.
"""

from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from . import backend
from .cpu import attention as cpu_kernels
from .cpu.attention import NEGATIVE_SLOPE, EdgeDropout
from .cpu.vector import CACHE_LINE
from .sparse import SparseMatrix, require_rows


def attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float = 0.0) -> Tensor:
    """Compute y (n_dst, heads, width) for an (n_dst, n_src) matrix, with attention dropout `rate`.

    z is (n_src, heads, width), a is (n_dst, heads) and b is (n_src, heads).
    """
    rows, columns = matrix.shape
    require_rows(z, columns)
    require_rows(a, rows)
    require_rows(b, columns)
    kernels: ModuleType = cpu_kernels
    if matrix.csr.on_triton:
        from .cuda import attention as kernels
    elif not backend.on_numba(z):
        return _torch_attention(matrix, z, a, b, rate)

    # The kernels take at most 16 heads, as the last axis, and their count must be a power of two.
    heads = a.shape[1]
    if heads > CACHE_LINE:
        groups = zip(*(x.split(CACHE_LINE, 1) for x in (z, a, b)), strict=True)
        return torch.cat([attention(matrix, z, a, b, rate) for z, a, b in groups], 1)
    padding = 2 ** (heads - 1).bit_length() - heads
    inputs = [functional.pad(x, (0, padding)) if padding else x for x in (z.mT, a, b)]
    dropout = EdgeDropout(rate, backend.draw_key() if rate else np.uint64(0))
    with_slopes = torch.is_grad_enabled() and a.requires_grad
    y = _Attention.apply(*(x.contiguous() for x in inputs), matrix, kernels, dropout, with_slopes)
    return (y[..., :heads] if padding else y).mT


def group_softmax(scores: Tensor, group: Tensor, groups: int) -> Tensor:
    """Apply softmax to `scores` (nnz, heads) over the rows that have the same `group` (nnz,)."""
    floor = scores.new_full((groups, scores.shape[1]), torch.finfo(scores.dtype).min)
    peaks = floor.scatter_reduce(0, group[:, None].expand_as(scores), scores.detach(), "amax")
    p = (scores - peaks.index_select(0, group)).exp()
    # The largest term of a group is 1, so the clamp changes only groups whose weights are all 0.
    return p / torch.zeros_like(floor).index_add(0, group, p).clamp_min(1).index_select(0, group)


def _torch_attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float) -> Tensor:
    """Compute attention with torch's own operators, which store a message per edge."""
    rows, columns = matrix.csr.coordinates
    e = functional.leaky_relu(a[rows] + b[columns], NEGATIVE_SLOPE) + matrix.values.log()[:, None]
    messages = functional.dropout(group_softmax(e, rows, len(a)), rate)[..., None] * z[columns]
    return z.new_zeros(len(a), *z.shape[1:]).index_add(0, rows, messages)


class _Attention(torch.autograd.Function):
    """Attention with the heads last: z is (n_src, width, heads), y is (n_dst, width, heads)."""

    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        a: Tensor,
        b: Tensor,
        matrix: SparseMatrix,
        kernels: ModuleType,
        dropout: EdgeDropout,
        with_slopes: bool,
    ) -> Tensor:
        y, *for_backward = kernels.forward_sums(matrix, z, a, b, dropout, with_slopes)
        ctx.save_for_backward(z, a, b, y, *for_backward)
        ctx.matrix = matrix
        ctx.kernels = kernels
        ctx.dropout = dropout
        return y

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        # A `sloped_` sum has the LeakyReLU's slope s as a factor in each term.
        z, a, b, y, sloped_y, sloped_total, log_total = ctx.saved_tensors
        g = g.contiguous()
        d = (g * y).sum(1)
        dz, sloped_g, sloped_d = ctx.kernels.backward_sums(
            ctx.matrix.transposed, g, a, b, ctx.dropout, log_total, d
        )
        da = (g * sloped_y).sum(1) - d * sloped_total if ctx.needs_input_grad[1] else None
        db = (z * sloped_g).sum(1) - sloped_d
        return dz, da, db, None, None, None, None
