"""The linear map that all layers use, for dense or sparse input."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..ops.cpu import thin
from ..ops.dropout import dropout
from ..ops.sparse import Rows, SparseMatrix
from ..sampling.block import Block, Operator

# The speed-up per multiply-add of a dense product over a sparse one.
DENSE_SPEED_UP = 8


def first_rows(x: Rows, n_rows: int) -> Rows:
    """Return the first `n_rows` rows of x. In a block, those are the targets."""
    if n_rows == x.shape[0]:
        return x
    return x.first_rows(n_rows) if isinstance(x, SparseMatrix) else x[:n_rows]


def apply_dropout(x: Rows, rate: float) -> Rows:
    """Apply dropout, keeping sparse input sparse."""
    if isinstance(x, SparseMatrix):
        return replace(x, values=dropout(x.values, rate))
    return dropout(x, rate)


class Linear(nn.Module):
    """Computes y = x W + b, with W of shape (n_inputs, n_outputs) and Glorot initialisation.

    With `bf16`, the operands of a dense product are rounded to bfloat16.
    """

    bf16 = False

    def __init__(self, n_inputs: int, n_outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(n_inputs, n_outputs)))
        self.bias = nn.Parameter(torch.zeros(n_outputs)) if bias else None

    def forward(self, x: Rows) -> Tensor:
        return self._product(x, self.bias)

    def add_to(self, y: Tensor, x: Rows) -> Tensor:
        """Return y + x W + b. Where possible, BLAS accumulates into y in place."""
        if isinstance(x, Tensor) and not (self.bf16 or thin.is_thin(x, self.weight)):
            return _add_bias(y.addmm_(x, self.weight), self.bias)
        return y + self(x)

    def with_aggregation(self, aggregate: Callable[[Tensor], Tensor], x: Rows) -> Tensor:
        """Return aggregate(x) W + b. `aggregate` is linear, and runs on the narrower side of W."""
        n_inputs, n_outputs = self.weight.shape
        if isinstance(x, Tensor) and n_inputs <= n_outputs:
            return self(aggregate(x))
        return _add_bias(aggregate(self._product(x, None)), self.bias)

    def aggregated(self, block: Block, operator: Operator, x: Rows) -> Tensor:
        """Return A x W + b for the operator's matrix A: (n_src, n_inputs) → (n_dst, n_outputs)."""
        # Aggregating first leaves only the targets for the dense product. A sampled block has far
        # more sources than targets, so this can be faster even on the wider side of W.
        n_in, n_out = self.weight.shape
        n_skipped = x.shape[0] - block.n_dst
        saving = n_skipped * n_in * n_out / DENSE_SPEED_UP - block.n_edges * (n_in - n_out)
        if isinstance(x, Tensor) and saving > 0:
            return self(block.aggregate(operator, x))
        return self.with_aggregation(partial(block.aggregate, operator), x)

    def _product(self, x: Rows, bias: Tensor | None) -> Tensor:
        if not isinstance(x, Tensor):
            return _add_bias(x @ self.weight, bias)
        if self.bf16:
            return _add_bias((x.bfloat16() @ self.weight.bfloat16()).to(x.dtype), bias)
        if thin.is_thin(x, self.weight):
            return thin.ThinProduct.apply(x, self.weight, bias)
        return functional.linear(x, self.weight.T, bias)


def _add_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias
