"""The linear map of every layer, on dense or sparse rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphmill.ops import backend
from graphmill.ops.cpu import thin
from graphmill.ops.dropout import dropout
from graphmill.ops.sparse import Rows, SparseMatrix
from graphmill.sampling.block import Block, Operator

DENSE_SPEED_UP = 8  # of a multiplication in a dense product over one in a sparse product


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
    """y = x W + b, with W (inputs, outputs) as Glorot and Bengio initialise it."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def forward(self, x: Rows) -> Tensor:
        return self._product(x, self.bias)

    def around(self, mix: Callable[[Tensor], Tensor], x: Rows) -> Tensor:
        """mix(x) W + b for a linear `mix` of rows, which runs on the narrower side of W."""
        inputs, outputs = self.weight.shape
        if isinstance(x, Tensor) and inputs <= outputs:
            return self(mix(x))
        return _shifted(mix(self._product(x, None)), self.bias)

    def aggregated(self, block: Block, operator: Operator, x: Rows) -> Tensor:
        """A x W + b for the operator's matrix A: (s, inputs) → (d, outputs)."""
        # A sampled block has so many more sources than destinations that the wider side can win.
        (inputs, outputs), spared = self.weight.shape, x.shape[0] - block.destinations
        saving = spared * inputs * outputs / DENSE_SPEED_UP - block.size * (inputs - outputs)
        if isinstance(x, Tensor) and saving > 0:
            return self(block.aggregate(operator, x))
        return self.around(partial(block.aggregate, operator), x)

    def _product(self, x: Rows, bias: Tensor | None) -> Tensor:
        if not isinstance(x, Tensor):
            return _shifted(x @ self.weight, bias)
        if backend.in_bf16():
            return _shifted((x.bfloat16() @ self.weight.bfloat16()).to(x.dtype), bias)
        if thin.suits(x, self.weight):
            return thin.ThinProduct.apply(x, self.weight, bias)
        return functional.linear(x, self.weight.T, bias)


def _shifted(y: Tensor, bias: Tensor | None) -> Tensor:
    return y if bias is None else y + bias
