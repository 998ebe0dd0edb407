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
    """MPNN layer with edge features x_uv: (n_src, n_inputs) → (n_dst, n_outputs).

    message: e_uv = relu(h_u P + h_v Q + x_uv R + c), of shape (nnz, width)
    update:  h'_v = h_v W₁ + Σ_u e_uv W₂ + b
    """

    def __init__(self, n_inputs: int, n_outputs: int, width: int, n_edge_features: int) -> None:
        super().__init__()
        self.sender = Linear(n_inputs, width, bias=False)
        self.receiver = Linear(n_inputs, width)
        self.edge = Linear(n_edge_features, width, bias=False) if n_edge_features else None
        self.own = Linear(n_inputs, n_outputs, bias=False)  # the root weight
        self.messages = Linear(width, n_outputs)

    def forward(self, block: Block, x: Rows) -> Tensor:
        x_dst = first_rows(x, block.n_dst)
        rows, columns = block.csr.coordinates
        source_terms = self.sender(x).index_select(0, columns)
        e = source_terms + self.receiver(x_dst).index_select(0, rows)
        if self.edge:
            e = e + self.edge(block.edge_features)
        # The weighted (n_dst, nnz) incidence matrix sums each target's messages.
        edges = torch.arange(block.n_edges, dtype=torch.int32, device=block.device)
        csr = block.csr.like(block.csr.indptr, edges, block.n_edges)
        incidence = SparseMatrix(csr, block.matrix(Operator("sum")).values)
        return self.own(x_dst) + self.messages(incidence @ e.relu())


def build(settings: Settings, shape: Shape) -> Network:
    layer = partial(MessageConv, width=settings.width, n_edge_features=shape.edge_inputs)
    return stack(settings, shape, layer)
