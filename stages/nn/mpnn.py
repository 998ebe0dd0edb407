"""MPNN: a message-passing network that uses edge features (Gilmer et al. 2017)."""

from functools import partial

import torch
from torch import Tensor

from ..ops.sparse import Rows, SparseMatrix
from ..sampling.block import Block, Operator
from ..settings.model import Aggregation, SummingSettings
from .linear import Linear, first_rows
from .network import Convolution, Network, Shape, stack


class Settings(SummingSettings):
    reads_edge_features = True
    supports_relations = True

    def aggregation(self) -> Aggregation:
        return "edgewise"


class MessageConv(Convolution):
    """MPNN layer with edge features x_uv: (n_src, inputs) → (n_dst, outputs).

    message: e_uv = relu(h_u P + h_v Q + x_uv R + c), of shape (nnz, width)
    update:  h'_v = h_v W₁ + Σ_u e_uv W₂ + b
    """

    def __init__(self, inputs: int, outputs: int, width: int, edge_inputs: int) -> None:
        super().__init__()
        self.sender = Linear(inputs, width, bias=False)
        self.receiver = Linear(inputs, width)
        self.edge = Linear(edge_inputs, width, bias=False) if edge_inputs else None
        self.own = Linear(inputs, outputs, bias=False)  # the root weight
        self.messages = Linear(width, outputs)

    def forward(self, block: Block, x: Rows) -> Tensor:
        x_dst = first_rows(x, block.n_dst)
        rows, columns = block.csr.coordinates
        sent = self.sender(x).index_select(0, columns)
        e = sent + self.receiver(x_dst).index_select(0, rows)
        if self.edge:
            e = e + self.edge(block.edge_features)
        # The weighted (n_dst, nnz) incidence matrix sums each destination's messages.
        edges = torch.arange(block.size, dtype=torch.int32, device=block.device)
        csr = block.csr.like(block.csr.indptr, edges, block.size)
        incidence = SparseMatrix(csr, block.matrix(Operator("sum")).values)
        return self.own(x_dst) + self.messages(incidence @ e.relu())


def build(settings: Settings, shape: Shape) -> Network:
    layer = partial(MessageConv, width=settings.width, edge_inputs=shape.edge_inputs)
    return stack(settings, shape, layer)
