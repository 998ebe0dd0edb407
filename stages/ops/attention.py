"""Attention aggregation that stores nothing per edge.

For one head, with w the matrix's values and k the dropout factor of an edge (0 or 1 / (1 − rate)):

    e_vu = LeakyReLU(a_v + b_u)      α_vu = w_vu exp(e_vu) / Σ_u' w_vu' exp(e_vu')
    y_v = Σ_u k_vu α_vu z_u

With g = ∂y, D_v = ⟨g_v, y_v⟩ and s_vu the slope of the LeakyReLU at that edge, the gradients are

    ∂z_u = Σ_v k α g_v
    ∂b_u = ⟨z_u, Σ_v s k α g_v⟩ − Σ_v s α D_v
    ∂a_v = ⟨g_v, Σ_u s k α z_u⟩ − D_v Σ_u s α

Each sum runs along one row of the matrix or of its transpose, so no thread scatters.
"""

from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from . import backend
from .cpu import softmax
from .cpu.softmax import SLOPE, EdgeDropout
from .cpu.vector import LINE
from .sparse import SparseMatrix, require_rows


def attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float = 0.0) -> Tensor:
    """z: (columns, heads, width), a: (rows, heads), b: (columns, heads) → (rows, heads, width)."""
    rows, columns = matrix.shape
    require_rows(z, columns)
    require_rows(a, rows)
    require_rows(b, columns)
    kernels: ModuleType = softmax
    if matrix.csr.on_triton:
        from .cuda import softmax as kernels
    elif not backend.on_numba(z):
        return _torch_attention(matrix, z, a, b, rate)

    # The kernels take at most LINE heads, as the last axis, and their count must be a power of two.
    heads = a.shape[1]
    if heads > LINE:
        groups = zip(*(x.split(LINE, 1) for x in (z, a, b)), strict=True)
        return torch.cat([attention(matrix, z, a, b, rate) for z, a, b in groups], 1)
    padding = 2 ** (heads - 1).bit_length() - heads
    inputs = [functional.pad(x, (0, padding)) if padding else x for x in (z.mT, a, b)]
    dropout = EdgeDropout(rate, backend.draw_key() if rate else np.uint64(0))
    with_slopes = torch.is_grad_enabled() and a.requires_grad
    y = _Attention.apply(*(x.contiguous() for x in inputs), matrix, kernels, dropout, with_slopes)
    return (y[..., :heads] if padding else y).mT


def _torch_attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float) -> Tensor:
    """The same by torch's operators, which store a message per edge."""
    rows, columns = matrix.csr.coordinates
    e = functional.leaky_relu(a[rows] + b[columns], SLOPE) + matrix.values.log()[:, None]
    floor = torch.full_like(a, torch.finfo(a.dtype).min)
    peak = floor.scatter_reduce(0, rows[:, None].expand_as(e), e.detach(), "amax")
    p = (e - peak[rows]).exp()
    # The largest term of a row is 1, so the clamp changes only rows whose weights are all 0.
    alpha = p / torch.zeros_like(a).index_add(0, rows, p).clamp_min(1)[rows]
    messages = functional.dropout(alpha, rate)[..., None] * z[columns]
    return z.new_zeros(len(a), *z.shape[1:]).index_add(0, rows, messages)


class _Attention(torch.autograd.Function):
    """Attention with the heads last: z is (columns, width, heads), y is (rows, width, heads)."""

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
        # A name that begins with `sloped` is a sum whose terms have the factor s.
        z, a, b, y, sloped_y, sloped_total, log_total = ctx.saved_tensors
        g = g.contiguous()
        d = (g * y).sum(1)
        dz, sloped_g, sloped_d = ctx.kernels.backward_sums(
            ctx.matrix.transposed, g, a, b, ctx.dropout, log_total, d
        )
        da = (g * sloped_y).sum(1) - d * sloped_total if ctx.needs_input_grad[1] else None
        db = (z * sloped_g).sum(1) - sloped_d
        return dz, da, db, None, None, None, None
