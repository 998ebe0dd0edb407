"""The linear map of every layer, on dense or sparse rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from graphmill.kernels.block import Block, Operator
from graphmill.kernels.dropout import dropout
from graphmill.kernels.sparse import Rows, SparseMatrix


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
        return self._shifted(x @ self.weight)

    def around(self, mix: Callable[[Tensor], Tensor], x: Rows) -> Tensor:
        """mix(x) W + b for a linear `mix` of rows, which runs on the narrower side of W."""
        inputs, outputs = self.weight.shape
        if isinstance(x, Tensor) and inputs <= outputs:
            return self(mix(x))
        return self._shifted(mix(x @ self.weight))

    def aggregated(self, block: Block, operator: Operator, x: Rows) -> Tensor:
        """A x W + b for the operator's matrix A: (s, inputs) → (d, outputs)."""
        return self.around(partial(block.aggregate, operator), x)

    def _shifted(self, y: Tensor) -> Tensor:
        return y if self.bias is None else y + self.bias
