"""Building blocks for layers with separate weights for each node type."""

import numpy as np
import torch
from torch import Tensor, nn


class NodeTypes(nn.Module):
    """Looks up node types, in a buffer that moves with the network and is not saved.

    `types` (n,) has each node's type, or is None where all have type 0.
    """

    table: Tensor | None

    def __init__(self, types: np.ndarray | None) -> None:
        super().__init__()
        table = None if types is None else torch.from_numpy(types)
        self.register_buffer("table", table, persistent=False)

    def forward(self, nodes: Tensor) -> Tensor:
        return (torch.zeros_like(nodes) if self.table is None else self.table[nodes]).long()


def by_type(modules: nn.ModuleList, x: Tensor, types: Tensor) -> Tensor:
    """Apply modules[types[i]] to each row i of x."""
    order = types.argsort(stable=True)
    pieces = x.index_select(0, order).split(types.bincount(minlength=len(modules)).tolist())
    outputs = [module(piece) for module, piece in zip(modules, pieces, strict=True) if len(piece)]
    return torch.cat(outputs).index_select(0, order.argsort())
