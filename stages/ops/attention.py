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

from graphmill.ops import backend
from graphmill.ops.cpu import softmax
from graphmill.ops.cpu.softmax import SLOPE, Draws
from graphmill.ops.cpu.vector import LINE
from graphmill.ops.sparse import SparseMatrix, require_rows


def attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float = 0.0) -> Tensor:
    """z: (columns, heads, width), a: (rows, heads), b: (columns, heads) → (rows, heads, width)."""
    rows, columns = matrix.shape
    for tensor, height in ((z, columns), (a, rows), (b, columns)):
        require_rows(tensor, height)
    kernels: ModuleType = softmax
    if backend.on_triton(z):
        from graphmill.ops.cuda import softmax as kernels
    elif not backend.on_numba(z):
        return _torch_attention(matrix, z, a, b, rate)
    if (heads := a.shape[1]) > LINE:
        groups = zip(*(x.split(LINE, 1) for x in (z, a, b)), strict=True)
        return torch.cat([attention(matrix, z, a, b, rate) for z, a, b in groups], 1)
    spare = 2 ** (heads - 1).bit_length() - heads
    inputs = ((functional.pad(x, (0, spare)) if spare else x).contiguous() for x in (z.mT, a, b))
    draws = (rate, backend.draw_key() if rate else np.uint64(0))
    sloped = torch.is_grad_enabled() and a.requires_grad
    y = _Attention.apply(*inputs, matrix, kernels, draws, sloped)
    return (y[..., :heads] if spare else y).mT


def _torch_attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float) -> Tensor:
    stored = matrix.csr.on(z.device)
    rows, columns = stored.rows, stored.columns
    e = functional.leaky_relu(a[rows] + b[columns], SLOPE) + matrix.values.log()[:, None]
    floor = torch.full_like(a, torch.finfo(a.dtype).min)
    peak = floor.scatter_reduce(0, rows[:, None].expand_as(e), e.detach(), "amax")
    p = (e - peak[rows]).exp()
    alpha = p / torch.zeros_like(a).index_add(0, rows, p).clamp_min(1)[rows]  # a peak's term is 1
    messages = functional.dropout(alpha, rate)[..., None] * z[columns]
    return z.new_zeros(len(a), *z.shape[1:]).index_add(0, rows, messages)


class _Attention(torch.autograd.Function):
    """On z (columns, width, heads)."""

    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        a: Tensor,
        b: Tensor,
        matrix: SparseMatrix,
        kernels: ModuleType,
        draws: Draws,
        sloped: bool,
    ) -> Tensor:
        y, *others = kernels.forward_sums(matrix, z, a, b, draws, sloped)
        ctx.save_for_backward(z, a, b, y, *others)
        ctx.matrix, ctx.kernels, ctx.draws = matrix, kernels, draws
        return y

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        z, a, b, y, sloped_y, sloped_total, log_total = ctx.saved_tensors
        g = g.contiguous()
        d = (g * y).sum(1)
        back = (ctx.matrix.transposed, g, a, b, ctx.draws, log_total, d)
        dz, sloped_g, sloped_d = ctx.kernels.backward_sums(*back)
        da = (g * sloped_y).sum(1) - d * sloped_total if ctx.needs_input_grad[1] else None
        return dz, da, (z * sloped_g).sum(1) - sloped_d, None, None, None, None
