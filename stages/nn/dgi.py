"""Deep Graph Infomax: a GCN trained by contrast with shuffled features (Veličković et al. 2019).

With h̃ the embeddings from row-shuffled features, and the graph summary s = σ(mean_v h_v),

    loss = −½ mean_v (log σ(h_v W s) + log σ(−h̃_v W s))

This replaces the random-walk loss of the task `embed`.
"""

from collections.abc import Sequence
from math import sqrt

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from ..ops.features import SelectedRows
from ..ops.sparse import Rows
from ..sampling.block import Block
from ..settings.model import ModelSettings
from .gcn import GCNConv
from .linear import Linear
from .network import Layer, Network, Shape, TaskLoss, stack


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=1, description="Number of layers, one hop each.")
    embedding: PositiveInt = Field(default=512, description="Dimension of the node embeddings.")

    tasks = ("embed",)


class Infomax(Network):
    def __init__(self, layers: Sequence[Layer], width: int) -> None:
        super().__init__(layers)
        self.discriminator = Linear(width, width, bias=False)
        # Glorot initialisation with a fan-in of width², as for a bilinear form. A larger initial W
        # makes the discriminator noisy at first, and costs a point of accuracy on CiteSeer.
        bound = sqrt(6 / (width**2 + width))
        nn.init.uniform_(self.discriminator.weight, -bound, bound)

    def loss(self, blocks: Sequence[Block], x: Rows, task_loss: TaskLoss) -> Tensor:
        h = self(blocks, x)
        h_corrupted = self(blocks, _shuffle_rows(x))
        summary = self.discriminator.weight @ h.mean(0).sigmoid()
        return -(logsigmoid(h @ summary) + logsigmoid(-h_corrupted @ summary)).mean() / 2


def _shuffle_rows(x: Rows) -> Rows:
    if isinstance(x, Tensor):
        return x[torch.randperm(len(x)).to(x.device)]
    order = torch.randperm(x.shape[0]).to(x.values.device)
    index = x.index[order] if isinstance(x, SelectedRows) else order
    return SelectedRows(x.csr, x.values, index=index)


def build(settings: Settings, shape: Shape) -> Network:
    return Infomax([*stack(settings, shape, GCNConv), Layer(nn.PReLU(), 0)], shape.outputs)
