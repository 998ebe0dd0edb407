"""The backbone that all models share, so that they differ only in their own equations."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, Self, cast

import numpy as np
from torch import Tensor, nn

from ..ops.backend import Accelerations
from ..ops.sparse import Rows
from ..sampling.block import Block
from ..settings.model import ModelSettings
from .linear import Linear, dropped, top
from .normalisations import NORMALISATIONS, Nonlinearity

# From a network's outputs to the mean loss of the task.
TaskLoss = Callable[[Tensor], Tensor]
# Makes the core of a layer from its numbers of inputs and outputs.
Core = Callable[[int, int], nn.Module]


class Pairing(NamedTuple):
    """What is predicted of a pair: `outputs` numbers, or with None just whether it is linked.

    symmetric: the two ends can be swapped
    ordered:   they are of one type and cannot be swapped, so that only the order tells them apart
    features:  how many the pair has of its own
    """

    outputs: int | None
    symmetric: bool
    ordered: bool = False
    features: int = 0


class Shape(NamedTuple):
    """What a network is built for, besides its settings.

    inputs:      the features of a node
    outputs:     the outputs for a node
    pairing:     what is predicted of a pair of nodes, if the task asks about pairs
    types:       (n,) each node's type, or None where there is only one
    transfer:    the types that are predicted without labels of their own
    edge_inputs: the features of an edge
    log_degree:  the mean of log(1 + degree) in the graph that it trains on
    relations:   the kinds of neighbour that have weights of their own
    per_graph:   the outputs for each graph of a collection, if the task asks about graphs
    """

    inputs: int
    outputs: int
    pairing: Pairing | None = None
    types: np.ndarray | None = None
    transfer: Sequence[int] = ()
    edge_inputs: int = 0
    log_degree: float = 1.0
    per_graph: int | None = None
    relations: int = 1

    @property
    def type_count(self) -> int:
        return 1 if self.types is None else int(self.types[-1]) + 1


class Convolution(nn.Module):
    """A module that reads a block: `forward(block, x)` maps (s, inputs) to (d, outputs)."""

    hops = 1


class PerRelation(Convolution):
    """H' = Σ_r conv_r(A_r, H), where A_r has one relation's edges, or one direction's alone.

    For the two directions, that is Rossi et al.'s (2023) Dir-GNN.
    """

    def __init__(self, make: Core, relations: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(make(inputs, outputs) for _ in range(relations))

    def forward(self, block: Block, x: Rows) -> Tensor:
        parts = zip(self.convolutions, block.by_relation, strict=True)
        return cast(Tensor, sum(convolution(part, x) for convolution, part in parts))


class Diffusion(nn.Module):
    """A module that reads `hops` blocks in a row.

    `forward(blocks, x)` maps the first one's (s, inputs) to the last one's (d, outputs).
    """

    def __init__(self, hops: int) -> None:
        super().__init__()
        self.hops = hops


ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU, "tanh": nn.Tanh, "none": nn.Identity}


def nonlinearity(settings: ModelSettings, width: int) -> nn.Module:
    """The normalisation and then the activation."""
    normalisation = NORMALISATIONS[settings.normalisation](width)
    return Nonlinearity(normalisation, ACTIVATIONS[settings.activation]())


class Layer(nn.Module):
    """h' = finish(after(core(dropout(h))) + skip(h)), where all but `core` may be left out.

    `rate` is the dropout rate.
    """

    def __init__(
        self,
        core: nn.Module,
        rate: float,
        after: nn.Module | None = None,
        skip: nn.Module | None = None,
        finish: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.core = core
        self.rate = rate
        self.after = after
        self.skip = skip
        self.finish = finish
        self.hops = core.hops if isinstance(core, Convolution | Diffusion) else 0

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        kept = dropped(x, self.rate) if self.training and self.rate else x
        arguments = [blocks] if isinstance(self.core, Diffusion) else blocks
        h = self.core(*arguments, kept)
        residual = None if self.skip is None else self.skip(top(x, len(h)))
        if isinstance(self.after, Nonlinearity):
            h = self.after(h, residual)
        else:
            h = h if self.after is None else self.after(h)
            h = h if residual is None else h + residual
        return h if self.finish is None else self.finish(h)


class Network(nn.Module):
    """Layers in a row. Each takes as many blocks as it has hops.

    A `decoder` turns the outputs of nodes into those of pairs, or of whole graphs.
    """

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.decoder: nn.Module | None = None

    def __iter__(self) -> Iterator[Layer]:
        return cast(Iterator[Layer], iter(self.layers))

    def train(self, mode: bool = True) -> Self:
        # torch's own checks each assignment for parameters, which a small epoch would notice.
        for module in self.modules():
            vars(module)["training"] = mode
        return self

    def accelerate(self, accelerations: Accelerations) -> None:
        """Apply the options that concern the layers. The others travel with the blocks."""
        for module in self.modules():
            if isinstance(module, Linear):
                module.bf16 = accelerations.bf16

    def states(self, blocks: Sequence[Block], x: Rows) -> Iterator[Tensor]:
        """The output of each layer in turn."""
        remaining = iter(blocks)
        for layer in self:
            x = layer(list(islice(remaining, layer.hops)), x)
            yield x

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        """x: (the first block's sources, inputs) → (the last block's destinations, outputs)."""
        *_, output = self.states(blocks, x)
        return output

    def loss(self, blocks: Sequence[Block], x: Rows, task_loss: TaskLoss) -> Tensor:
        """The loss of a training step. A model may add to the task's loss, or replace it."""
        return task_loss(self(blocks, x))


def stack(
    settings: ModelSettings,
    shape: Shape,
    hidden: Core,
    last: Core | None = None,
    finish: nn.Module | None = None,
) -> Network:
    """`depth` layers around `hidden(inputs, outputs)`, under the settings that all models share.

    `last` makes the output layer where that differs, and `finish` ends each hidden layer.
    """
    layers: list[Layer] = []
    inputs = shape.inputs
    width = settings.width
    rate = settings.input_dropout
    if shape.relations > 1:
        hidden = partial(PerRelation, hidden, shape.relations)
        last = last and partial(PerRelation, last, shape.relations)
    if settings.input_layer:
        layers.append(Layer(Linear(inputs, width), rate, nonlinearity(settings, width)))
        inputs = width
        rate = settings.dropout
    for _ in range(settings.depth if settings.classifier else settings.depth - 1):
        core = hidden(inputs, width)
        skip = None
        if settings.residual:
            # The features may be sparse, so they always pass through a product.
            skip = nn.Identity() if layers else Linear(inputs, width, bias=False)
        layers.append(Layer(core, rate, nonlinearity(settings, width), skip, finish))
        inputs = width
        rate = settings.dropout
    output = Linear if settings.classifier else last or hidden
    return Network([*layers, Layer(output(inputs, shape.outputs), rate)])
