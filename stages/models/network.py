"""The backbone that all models share, so that they differ only in their own equations."""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

from torch import Tensor, nn
from torch.nn import functional

from graphmill.kernels.block import Block
from graphmill.kernels.sparse import Rows
from graphmill.models.linear import Linear, dropped, top
from graphmill.study.settings import ModelSettings


class Convolution(nn.Module):
    """A module that reads a block: `forward(block, x)` maps (s, inputs) to (d, outputs)."""


class BatchNorm(nn.BatchNorm1d):
    def forward(self, input: Tensor) -> Tensor:
        # A batch of one row, which a sampler may make, has no variance of its own.
        if len(input) > 1:
            return super().forward(input)
        statistics = (self.running_mean, self.running_var)
        return functional.batch_norm(input, *statistics, self.weight, self.bias, eps=self.eps)


NORMALISATIONS = {"none": nn.Identity, "batch": BatchNorm, "layer": nn.LayerNorm}
ACTIVATIONS = {"relu": nn.ReLU, "elu": nn.ELU}


def nonlinearity(settings: ModelSettings, width: int) -> nn.Module:
    """The normalisation and then the activation."""
    normalisation = NORMALISATIONS[settings.normalisation](width)
    return nn.Sequential(normalisation, ACTIVATIONS[settings.activation]())


class Layer(nn.Module):
    """h' = finish(after(core(dropout(h))) + skip(h)), where all but `core` may be left out."""

    def __init__(
        self,
        core: nn.Module,
        rate: float,
        after: nn.Module | None = None,
        skip: nn.Module | None = None,
        finish: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.core, self.rate, self.after, self.skip, self.finish = core, rate, after, skip, finish
        self.reads_block = isinstance(core, Convolution)

    def forward(self, block: Block | None, x: Rows) -> Tensor:
        kept = dropped(x, self.rate) if self.training and self.rate else x
        h = self.core(block, kept) if self.reads_block else self.core(kept)
        if self.after is not None:
            h = self.after(h)
        if self.skip is not None:
            h = h + self.skip(top(x, len(h)))
        return h if self.finish is None else self.finish(h)


class Network(nn.Module):
    """Layers in a row. Each one that reads a block takes the next."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def __iter__(self) -> Iterator[Layer]:
        return cast(Iterator[Layer], iter(self.layers))

    def states(self, blocks: Sequence[Block], x: Rows) -> Iterator[Tensor]:
        """The output of each layer in turn."""
        waiting = iter(blocks)
        for layer in self:
            yield (x := layer(next(waiting) if layer.reads_block else None, x))

    def forward(self, blocks: Sequence[Block], x: Rows) -> Tensor:
        """x: (the first block's sources, inputs) → (the last block's destinations, outputs)."""
        *_, output = self.states(blocks, x)
        return output


def stack(
    settings: ModelSettings,
    inputs: int,
    outputs: int,
    hidden: Callable[[int, int], nn.Module],
    last: Callable[[int, int], nn.Module] | None = None,
    finish: nn.Module | None = None,
) -> Network:
    """`depth` layers around `hidden(inputs, outputs)`, under the settings that all models share.

    `last` makes the output layer where that differs, and `finish` ends each hidden layer.
    """
    layers: list[Layer] = []
    width, rate = settings.width, settings.input_dropout
    for _ in range(settings.depth if settings.classifier else settings.depth - 1):
        core, skip = hidden(inputs, width), None
        if settings.residual:
            # The features may be sparse, so they always pass through a product.
            skip = nn.Identity() if layers else Linear(inputs, width, bias=False)
        layers.append(Layer(core, rate, nonlinearity(settings, width), skip, finish))
        inputs, rate = width, settings.dropout
    output = Linear if settings.classifier else last or hidden
    return Network([*layers, Layer(output(inputs, outputs), rate)])
