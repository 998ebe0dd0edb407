"""Message passing from nodes to edges and back, with the edges' features (Gilmer et al. 2017)."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from graphmill.nn.linear import Linear, top
from graphmill.nn.network import Convolution, Network, Shape, stack
from graphmill.ops.csr import CSR
from graphmill.ops.sparse import Rows, SparseMatrix
from graphmill.sampling.block import Block, Operator
from graphmill.settings.model import Aggregation, SummingSettings


class Settings(SummingSettings):
    reads_edge_features = True

    def aggregation(self) -> Aggregation:
        return "edgewise"


class MessageConv(Convolution):
    """(s, inputs) → (d, outputs), through an (m, width) state of the edges:

    node to edge:  e_uv = relu(h_u P + h_v Q + x_uv R + c)
    edge to node:  h'_v = h_v W₁ + Σ_u e_uv W₂ + b
    """

    def __init__(self, inputs: int, outputs: int, width: int, edge_inputs: int) -> None:
        super().__init__()
        self.sender, self.receiver = Linear(inputs, width, bias=False), Linear(inputs, width)
        self.edge = Linear(edge_inputs, width, bias=False) if edge_inputs else None
        self.own, self.messages = Linear(inputs, outputs, bias=False), Linear(width, outputs)

    def forward(self, block: Block, x: Rows) -> Tensor:
        own, sent = top(x, block.destinations), self.sender(x)
        ends = block.csr.on(sent.device)
        e = sent.index_select(0, ends.columns) + self.receiver(own).index_select(0, ends.rows)
        if self.edge:
            e = e + self.edge(torch.from_numpy(block.edge_features).to(e))
        return self.own(own) + self.messages(_incidence(block, e.device) @ e.relu())


def _incidence(block: Block, device: torch.device) -> SparseMatrix:
    """(d, m): each edge's weight, in the row of its destination."""
    edges = np.arange(len(block.edges), dtype=np.int32)
    csr = CSR(block.csr.indptr, edges, len(edges))
    return SparseMatrix(csr, block.matrix(Operator("sum"), device).values)


def build(settings: Settings, shape: Shape) -> Network:
    layer = partial(MessageConv, width=settings.width, edge_inputs=shape.edge_inputs)
    return stack(settings, shape, layer)
