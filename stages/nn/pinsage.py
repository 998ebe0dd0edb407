"""PinSage: a projection, and then convolutions with importance pooling (Ying et al. 2018)."""

from pydantic import Field
from torch import Tensor, nn

from ..ops.sparse import Rows
from ..sampling.block import Block, Operator
from ..settings.model import ModelSettings
from .linear import Linear, first_rows
from .network import Convolution, Layer, Network, Shape, stack
from .normalisations import UnitLength


class Settings(ModelSettings):
    classifier: bool = Field(default=False, description="End with the paper's two dense layers.")
    residual: bool = Field(default=True, description="Add residual connections.")
    learn_ids: bool = Field(default=True, description="Also learn an embedding for each node.")

    sampler = "importance"


class PinSageConv(Convolution):
    """PinSage layer: h'_v = h_v W₁ + Σ_u α_vu relu(h_u Q + q) W₂ + w.

    α_v are the edge weights, normalised to sum to 1. (n_src, n_inputs) → (n_dst, n_outputs).
    """

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.q = Linear(n_inputs, n_inputs)
        self.own = Linear(n_inputs, n_outputs, bias=False)  # the root weight
        self.neighbours = Linear(n_inputs, n_outputs)

    def forward(self, block: Block, x: Rows) -> Tensor:
        pooled = block.aggregate(Operator("mean"), self.q(x).relu())
        return self.own(first_rows(x, block.n_dst)) + self.neighbours(pooled)


def build(settings: Settings, shape: Shape) -> Network:
    width = settings.width
    # The projection is its own layer, so that inference applies it once per node and not per shard.
    projection = Layer(Linear(shape.inputs, width), settings.input_dropout)
    hidden_settings = settings.model_copy(update={"input_dropout": 0})
    hidden_shape = shape._replace(inputs=width)
    *layers, output = stack(hidden_settings, hidden_shape, PinSageConv, finish=UnitLength())
    dense = [Layer(Linear(width, width), 0, nn.ReLU())] if settings.classifier else []
    return Network([projection, *layers, *dense, output])
