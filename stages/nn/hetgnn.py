"""HetGNN: BiLSTMs over contents and each type's neighbours, then attention (Zhang et al. 2019)."""

from typing import Self, cast

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from ..ops.sparse import Rows
from ..sampling.block import Block
from ..settings.model import Aggregation, ModelSettings
from ..transforms.restart import per_type
from .linear import Linear
from .network import Convolution, Network, NodeTypes, Shape, by_type, stack


class Settings(ModelSettings):
    depth: PositiveInt = Field(default=1, description="Number of layers, one hop each.")
    classifier: bool = Field(default=True, description="End with a linear layer.")
    contents: PositiveInt | None = Field(
        default=64,
        description="Width of a content vector. `null` uses the features as one content.",
    )
    neighbours: list[PositiveInt] = Field(
        default=[5],
        min_length=1,
        description="Maximum number of neighbours of each node type, in the graph's order of "
        "types. The last value applies to all further types.",
    )

    sampler = "restart"

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.width % 2:
            raise ValueError("the two directions of a BiLSTM share `width`, so it must be even")
        if self.contents and (self.learn_ids or self.random_features or self.positional != "none"):
            raise ValueError("extra features, such as `learn_ids`, need `contents: null`")
        return self

    def aggregation(self) -> Aggregation:
        return "typed"


class BiLSTM(nn.Module):
    """A bidirectional LSTM with mean pooling over the steps: (n, steps, n_inputs) → (n, width)."""

    def __init__(self, n_inputs: int, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(n_inputs, width // 2, batch_first=True, bidirectional=True)

    def forward(self, sequences: Tensor) -> Tensor:
        return self.lstm(sequences)[0].mean(1)


class HetConv(Convolution):
    """HetGNN layer, (n_src, n_inputs) → (n_dst, width): z_v = Σ α_e e over e in {f(v), g_1(v), …}.

    f(v)   = BiLSTM_type(v) over v's content vectors, or x_v W + b if there are none
    g_t(v) = BiLSTM_t over f of v's first k_t neighbours of type t, repeated up to length k_t
    α      = softmax_e LeakyReLU(u_type(v) · [f(v) ‖ e]), masking types that v has no neighbour of
    """

    def __init__(self, n_inputs: int, width: int, settings: Settings, shape: Shape, is_first: bool):
        super().__init__()
        types = range(shape.n_types)
        self.types_of = NodeTypes(shape.types)
        self.lengths = per_type(settings.neighbours, len(types)).tolist()
        self.content_width = settings.contents if is_first else None
        if self.content_width:
            self.encoders = nn.ModuleList(BiLSTM(self.content_width, width) for _ in types)
        else:
            self.linear = Linear(n_inputs, width)
        self.neighbours = nn.ModuleList(BiLSTM(width, width) for _ in types)
        self.u = nn.Parameter(torch.zeros(len(types), 2, width))

    def forward(self, block: Block, x: Rows) -> Tensor:
        types = self.types_of(block.nodes)
        n_dst = block.n_dst
        if self.content_width:
            contents = cast(Tensor, x).unflatten(1, (-1, self.content_width))
            f = by_type(self.encoders, contents, types)
        else:
            f = self.linear(x)

        candidates = [f[:n_dst]]
        candidate_masks = [f.new_ones(n_dst, dtype=torch.bool)]
        for node_type, encoder in enumerate(self.neighbours):
            has_type, sequences = _typed_sequences(
                block, types == node_type, self.lengths[node_type]
            )
            g = f.new_zeros(n_dst, f.shape[1])
            if len(sequences):
                neighbours = f.index_select(0, sequences.ravel()).unflatten(0, sequences.shape)
                g[has_type] = encoder(neighbours)
            candidates.append(g)
            candidate_masks.append(has_type)

        e = torch.stack(candidates, 1)
        u = self.u.index_select(0, types[:n_dst])
        logits = leaky_relu((u[:, :1] * e[:, :1]).sum(2) + (u[:, 1:] * e).sum(2))
        alpha = logits.masked_fill(~torch.stack(candidate_masks, 1), -torch.inf).softmax(1)
        return (alpha[:, :, None] * e).sum(1)


def _typed_sequences(block: Block, mask: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Select each target's first `length` neighbours among the sources in `mask` (n_src,).

    Returns an (n_dst,) mask of the k targets that have any, and their (k, length) source rows.
    A shorter sequence is repeated cyclically.
    """
    edges = mask[block.csr.indices].nonzero()[:, 0]
    offsets = torch.searchsorted(edges, block.csr.indptr)
    counts = offsets.diff()
    has_any = counts > 0
    steps = torch.arange(length, device=block.device) % counts[has_any, None]
    return has_any, block.csr.indices[edges[offsets[:-1][has_any, None] + steps]].long()


class ProjectedConv(Convolution):
    """An output layer of any width: `HetConv`, then a linear map."""

    def __init__(self, convolution: nn.Module, width: int, n_outputs: int) -> None:
        super().__init__()
        self.convolution = convolution
        self.linear = Linear(width, n_outputs)

    def forward(self, block: Block, x: Rows) -> Tensor:
        return self.linear(self.convolution(block, x))


def build(settings: Settings, shape: Shape) -> Network:
    layers: list[HetConv] = []

    def make_hidden(n_inputs: int, width: int) -> HetConv:
        layers.append(HetConv(n_inputs, width, settings, shape, is_first=not layers))
        return layers[-1]

    def make_last(n_inputs: int, n_outputs: int) -> ProjectedConv:
        return ProjectedConv(make_hidden(n_inputs, settings.width), settings.width, n_outputs)

    return stack(settings, shape, make_hidden, make_last)
