"""Attention aggregation that stores nothing per edge.

For one head, with w the matrix's values and k the dropout factor of an edge (0 or 1 / (1 − rate)):

    e_vu = LeakyReLU(a_v + b_u)      α_vu = w_vu exp(e_vu) / Σ_u' w_vu' exp(e_vu')
    y_v = Σ_u k_vu α_vu z_u

With g = ∂y, D_v = ⟨g_v, y_v⟩ and s_vu the slope of the LeakyReLU at that edge, the gradients are

    ∂z_u = Σ_v k α g_v
    ∂b_u = ⟨z_u, Σ_v s k α g_v⟩ − Σ_v s α D_v
    ∂a_v = ⟨g_v, Σ_u s k α z_u⟩ − D_v Σ_u s α

Each sum runs along one row of the matrix or of its transpose. So both passes compute one row's
coefficients into a scratch buffer and take weighted sums with them, and no thread scatters.
"""

from typing import Any

import numpy as np
import torch
from numba import get_num_threads, prange
from torch import Tensor

from graphmill.kernels import backend
from graphmill.kernels.backend import array
from graphmill.kernels.jit import inlined, parallel_kernel, share
from graphmill.kernels.random import mix, uniform
from graphmill.kernels.sparse import SparseMatrix, require_rows
from graphmill.kernels.vector import gather_row

SLOPE = 0.2
ZERO, ONE = np.float32(0), np.float32(1)


def attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float = 0.0) -> Tensor:
    """z: (columns, heads, width), a: (rows, heads), b: (columns, heads) → (rows, heads, width)."""
    rows, columns = matrix.shape
    for tensor, height in ((z, columns), (a, rows), (b, columns)):
        require_rows(tensor, height)
    if not backend.on_numba(z):
        return _torch_attention(matrix, z, a, b, rate)
    key = backend.draw_key() if rate else np.uint64(0)
    sloped = torch.is_grad_enabled() and a.requires_grad
    return _Attention.apply(z, a, b, matrix, rate, key, sloped)


def _torch_attention(matrix: SparseMatrix, z: Tensor, a: Tensor, b: Tensor, rate: float) -> Tensor:
    stored = matrix.pattern.on(z.device)
    rows, columns = stored.rows, stored.columns
    e = torch.nn.functional.leaky_relu(a[rows] + b[columns], SLOPE) + matrix.values.log()[:, None]
    floor = torch.full_like(a, torch.finfo(a.dtype).min)
    peak = floor.scatter_reduce(0, rows[:, None].expand_as(e), e.detach(), "amax")
    p = (e - peak[rows]).exp()
    alpha = p / torch.zeros_like(a).index_add(0, rows, p).clamp_min(1)[rows]  # a peak's term is 1
    messages = torch.nn.functional.dropout(alpha, rate)[..., None] * z[columns]
    return z.new_zeros(len(a), *z.shape[1:]).index_add(0, rows, messages)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        z: Tensor,
        a: Tensor,
        b: Tensor,
        matrix: SparseMatrix,
        rate: float,
        key: np.uint64,
        sloped: bool,
    ) -> Tensor:
        y = z.new_empty(len(a), *z.shape[1:])
        # Σ s k α z and Σ s α serve only ∂a.
        sloped_y = z.new_empty(len(a) if sloped else 0, *z.shape[1:])
        sloped_total, log_total = a.new_empty(a.shape), a.new_empty(a.shape)
        _forward(
            *_rows(matrix), _flat(z), array(a), array(b), rate, key,
            _flat(y), _flat(sloped_y), array(sloped_total), array(log_total),
        )  # fmt: skip
        ctx.save_for_backward(z, a, b, y, sloped_y, sloped_total, log_total)
        ctx.matrix, ctx.rate, ctx.key = matrix, rate, key
        return y

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        z, a, b, y, sloped_y, sloped_total, log_total = ctx.saved_tensors
        d = (g * y).sum(-1)
        dz, sloped_g, sloped_d = z.new_empty(z.shape), z.new_empty(z.shape), b.new_empty(b.shape)
        _backward(
            *_rows(ctx.matrix.transposed), _flat(g), array(a), array(b), ctx.rate, ctx.key,
            array(log_total), array(d), _flat(dz), _flat(sloped_g), array(sloped_d),
        )  # fmt: skip
        da = (g * sloped_y).sum(-1) - d * sloped_total if ctx.needs_input_grad[1] else None
        return dz, da, (z * sloped_g).sum(-1) - sloped_d, None, None, None, None


def _flat(x: Tensor) -> np.ndarray:
    return array(x.flatten(1))


def _rows(matrix: SparseMatrix) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The CSR arrays, and for each thread scratch space for two coefficients per entry of a row."""
    pattern = matrix.pattern
    scratch = np.empty((get_num_threads(), 2, pattern.longest_row), np.float32)
    return pattern.indptr, pattern.indices, array(matrix.values), scratch


@inlined
def _slope(logit: np.float32) -> np.float32:
    return ONE if logit > 0 else np.float32(SLOPE)


@inlined
def _kept(rate: float, key: np.uint64, v: int, u: int) -> np.float32:
    if rate == 0:
        return ONE
    return np.float32(1 / (1 - rate)) if uniform(key, (np.int64(v) << 32) + u) >= rate else ZERO


@parallel_kernel
def _forward(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
    z: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rate: float,
    key: np.uint64,
    y: np.ndarray,
    sloped_y: np.ndarray,
    sloped_total: np.ndarray,
    log_total: np.ndarray,
) -> None:
    heads = a.shape[1]
    width = z.shape[1] // heads
    for thread in prange(len(scratch)):
        first, last = share(indptr, thread, len(scratch))
        for v in range(first, last):
            sources, w = indices[indptr[v] : indptr[v + 1]], values[indptr[v] : indptr[v + 1]]
            alpha, sloped = scratch[thread, 0, : len(w)], scratch[thread, 1, : len(w)]
            for head in range(heads):
                log_total[v, head] = _softmax(sources, w, a[v, head], b, head, alpha, sloped)
                sloped_total[v, head] = _drop(sources, v, rate, mix(key, head), alpha, sloped)
                gather_row(sources, alpha, z, y, v, head * width, (head + 1) * width)
                if len(sloped_y):
                    gather_row(sources, sloped, z, sloped_y, v, head * width, (head + 1) * width)


@inlined
def _softmax(
    sources: np.ndarray,
    w: np.ndarray,
    a: np.float32,
    b: np.ndarray,
    head: int,
    alpha: np.ndarray,
    sloped: np.ndarray,
) -> np.float32:
    """Fill in α and s α along a row, and return the logarithm of the softmax's denominator."""
    peak = np.float32(-np.inf)
    for entry in range(len(w)):
        logit = a + b[sources[entry], head]
        sloped[entry] = _slope(logit)
        alpha[entry] = logit * sloped[entry]
        if w[entry] > 0:
            peak = max(peak, alpha[entry])
    total = ZERO
    for entry in range(len(w)):
        alpha[entry] = w[entry] * np.exp(alpha[entry] - peak) if w[entry] > 0 else ZERO
        total += alpha[entry]
    scale = ONE / total if total != 0 else ZERO
    for entry in range(len(w)):
        alpha[entry] *= scale
        sloped[entry] *= alpha[entry]
    return peak + np.log(total)


@inlined
def _drop(
    sources: np.ndarray, v: int, rate: float, key: np.uint64, alpha: np.ndarray, sloped: np.ndarray
) -> np.float32:
    """Multiply α and s α by k along a row, and return Σ s α as it was before."""
    total = ZERO
    for entry in range(len(sources)):
        total += sloped[entry]
        kept = _kept(rate, key, v, sources[entry])
        alpha[entry] *= kept
        sloped[entry] *= kept
    return total


@parallel_kernel
def _backward(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    scratch: np.ndarray,
    g: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    rate: float,
    key: np.uint64,
    log_total: np.ndarray,
    d: np.ndarray,
    dz: np.ndarray,
    sloped_g: np.ndarray,
    sloped_d: np.ndarray,
) -> None:
    heads = a.shape[1]
    width = g.shape[1] // heads
    for thread in prange(len(scratch)):
        first, last = share(indptr, thread, len(scratch))
        for u in range(first, last):
            readers, w = indices[indptr[u] : indptr[u + 1]], values[indptr[u] : indptr[u + 1]]
            alpha, sloped = scratch[thread, 0, : len(w)], scratch[thread, 1, : len(w)]
            for head in range(heads):
                total, head_key = ZERO, mix(key, head)
                for entry in range(len(w)):
                    v = readers[entry]
                    logit = a[v, head] + b[u, head]
                    slope, kept = _slope(logit), _kept(rate, head_key, v, u)
                    exponent = logit * slope - log_total[v, head]
                    coefficient = w[entry] * np.exp(exponent) if w[entry] > 0 else ZERO
                    total += slope * coefficient * d[v, head]
                    alpha[entry] = kept * coefficient
                    sloped[entry] = kept * coefficient * slope
                sloped_d[u, head] = total
                gather_row(readers, alpha, g, dz, u, head * width, (head + 1) * width)
                gather_row(readers, sloped, g, sloped_g, u, head * width, (head + 1) * width)
