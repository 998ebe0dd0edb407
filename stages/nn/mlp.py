"""A multi-layer perceptron: the baseline that ignores the edges."""

from ..settings.model import Aggregation, ModelSettings
from .linear import Linear
from .network import Network, Shape, stack


class Settings(ModelSettings):
    def aggregation(self) -> Aggregation:
        return "none"


def build(settings: Settings, shape: Shape) -> Network:
    return stack(settings, shape, Linear)
