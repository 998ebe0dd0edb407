"""KTN: a knowledge transfer network, which predicts a node type without labels (Yoon et al. 2022).

Each type has its own weights, so a classifier trained on the labelled type's embeddings H_s does
not apply to the embeddings H_t of the type `transfer_to`. A matrix T learns to map H_t to H_s:

    loss = classification loss on H_s + λ mean (H_s − A H_t T)²

A averages over a labelled node's neighbours of type t. Nodes of type t are classified from H_t T.
"""

from collections.abc import Sequence
from functools import partial

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from ..ops.sparse import Rows
from ..sampling.block import Block, Operator
from ..settings.model import Aggregation, ModelSettings
from .linear import Linear
from .network import Convolution, Layer, Network, NodeTypes, Shape, TaskLoss, by_type, stack


class Settings(ModelSettings):
    matching: NonNegativeFloat = Field(default=1.0, description="λ, the matching loss's weight.")

    tasks = ("node",)

    def aggregation(self) -> Aggregation:
        return "typed"

    def hops(self) -> int:
        return self.depth + 1  # the matching loss needs one more hop


def _masked_mean(block: Block, source_mask: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
    """Return h's mean over the neighbours in `source_mask`, and a mask of the rows with any."""
    mask = source_mask.to(h.dtype)[:, None]
    total = block.aggregate(Operator("sum"), mask)
    return block.aggregate(Operator("sum"), h * mask) / total.where(total > 0, 1), total[:, 0] > 0


class TypedConv(Convolution):
    """A layer with weights per node type: h'_v = [h_v ‖ m_1(v) ‖ m_2(v) ‖ …] W_type(v) + b_type(v).

    m_t(v) is the mean of v's neighbours of type t. (n_src, n_inputs) → (n_dst, n_outputs).
    """

    def __init__(self, n_inputs: int, n_outputs: int, shape: Shape) -> None:
        super().__init__()
        self.types_of = NodeTypes(shape.types)
        n_concatenated = (1 + shape.n_types) * n_inputs
        self.linears = nn.ModuleList(
            Linear(n_concatenated, n_outputs) for _ in range(shape.n_types)
        )

    def forward(self, block: Block, h: Tensor) -> Tensor:
        types = self.types_of(block.nodes)
        n_dst = block.n_dst
        means = (_masked_mean(block, types == t, h)[0] for t in range(len(self.linears)))
        return by_type(self.linears, torch.cat([h[:n_dst], *means], 1), types[:n_dst])


class Translation(Convolution):
    """Maps h_v to h_v T for the type `transfer_to`, and leaves the other types unchanged.

    T = I + Δ, so that weight decay pulls it towards the identity, where it stays if λ is 0.
    """

    def __init__(self, width: int, shape: Shape) -> None:
        super().__init__()
        self.types_of = NodeTypes(shape.types)
        self.transfer_types = shape.transfer
        self.delta = nn.Parameter(torch.zeros(width, width))

    def _transfer_mask(self, nodes: Tensor) -> Tensor:
        types = self.types_of(nodes)
        transfer_mask = torch.zeros_like(types, dtype=torch.bool)
        for node_type in self.transfer_types:
            transfer_mask |= types == node_type
        return transfer_mask

    def forward(self, block: Block, h: Tensor) -> Tensor:
        n_dst = block.n_dst
        transfer_mask = self._transfer_mask(block.nodes[:n_dst]).to(h.dtype)
        return h[:n_dst] + transfer_mask[:, None] * (h[:n_dst] @ self.delta)

    def matching_loss(self, block: Block, h: Tensor) -> Tensor:
        """Return the mean of (H_s − A H_t T)² over targets with a neighbour to transfer to."""
        mean, has_neighbours = _masked_mean(block, self._transfer_mask(block.nodes), h)
        errors = (h[: len(mean)] - mean - mean @ self.delta).square().mean(1)
        return (errors * has_neighbours).sum() / has_neighbours.sum().clamp(min=1)


class TransferNetwork(Network):
    """A network that adds the matching loss of its `Translation` layer to the task's loss."""

    def __init__(self, layers: Sequence[Layer], matching_weight: float) -> None:
        super().__init__(layers)
        self.matching_weight = matching_weight

    def loss(self, blocks: Sequence[Block], x: Rows, task_loss: TaskLoss) -> Tensor:
        *_, h, _, output = self.states(blocks, x)
        translation: Translation = self.layers[-2].core  # type: ignore[assignment]
        return task_loss(output) + self.matching_weight * translation.matching_loss(blocks[-1], h)


def build(settings: Settings, shape: Shape) -> Network:
    width = settings.width
    projection = Layer(Linear(shape.inputs, width), settings.input_dropout)
    *layers, classifier = stack(
        settings.model_copy(update={"classifier": True, "input_dropout": 0}),
        shape._replace(inputs=width),
        partial(TypedConv, shape=shape),
    )
    translation = Layer(Translation(width, shape), 0)
    return TransferNetwork([projection, *layers, translation, classifier], settings.matching)
