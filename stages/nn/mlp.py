"""A multi-layer perceptron: the baseline that ignores the edges."""

from graphmill.nn.linear import Linear
from graphmill.nn.network import Network, Shape, stack
from graphmill.settings.model import Aggregation, ModelSettings


class Settings(ModelSettings):
    def aggregation(self) -> Aggregation:
        return "none"


def build(settings: Settings, shape: Shape) -> Network:
    return stack(settings, shape, Linear)
