"""The linear map of every layer, on dense or sparse rows."""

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

# How much faster one multiplication is in a dense product than in a sparse one.
DENSE_SPEED_UP = 8


def top(x: Rows, rows: int) -> Rows:
    """The first `rows` rows: a block's destinations among its sources."""
    if rows == x.shape[0]:
        return x
    return x.top(rows) if isinstance(x, SparseMatrix) else x[:rows]


def dropped(x: Rows, rate: float) -> Rows:
    """Dropout, under which sparse rows stay sparse."""
    if isinstance(x, SparseMatrix):
        return replace(x, values=dropout(x.values, rate))
    return dropout(x, rate)


class Linear(nn.Module):
    """y = x W + b, with W (inputs, outputs) as Glorot and Bengio initialise it.

    With `bf16`, the operands of a dense product are rounded to bfloat16.
    """

    bf16 = False

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Rows) -> Tensor:
        return self._product(x, self.bias)

    def added_to(self, y: Tensor, x: Rows) -> Tensor:
        """y + x W + b. BLAS adds into y itself, which spares a pass over the rows."""
        if isinstance(x, Tensor) and not (self.bf16 or thin.suits(x, self.weight)):
            return _add_bias(y.addmm_(x, self.weight), self.bias)
        return y + self(x)

    def around(self, mix: Callable[[Tensor], Tensor], x: Rows) -> Tensor:
        """mix(x) W + b for a linear `mix` of rows, which runs on the narrower side of W."""
        inputs, outputs = self.weight.shape
        if isinstance(x, Tensor) and inputs <= outputs:
            return self(mix(x))
        return _add_bias(mix(self._product(x, None)), self.bias)

    def aggregated(self, block: Block, operator: Operator, x: Rows) -> Tensor:
        """A x W + b for the operator's matrix A: (s, inputs) → (d, outputs)."""
        # Aggregating first spares the product the rows that are only sources. A sampled block has
        # so many of those that this can pay even on the wider side of W.
        inputs, outputs = self.weight.shape
        spared = x.shape[0] - block.destinations
        saving = spared * inputs * outputs / DENSE_SPEED_UP - block.size * (inputs - outputs)
        if isinstance(x, Tensor) and saving > 0:
            return self(block.aggregate(operator, x))
        return self.around(partial(block.aggregate, operator), x)

    def _product(self, x: Rows, bias: Tensor | None) -> Tensor:
        if not isinstance(x, Tensor):
            return _add_bias(x @ self.weight, bias)
        if self.bf16:
            return _add_bias((x.bfloat16() @ self.weight.bfloat16()).to(x.dtype), bias)
        if thin.suits(x, self.weight):
            return thin.ThinProduct.apply(x, self.weight, bias)
        return functional.linear(x, self.weight.T, bias)


def _add_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias
