"""The graph auto-encoder: a GCN whose dot products rebuild the edges (Kipf and Welling 2016)."""

from functools import partial

from ..settings.model import AutoencoderSettings
from .gcn import GCNConv
from .network import Network, Shape, stack
from .reconstruction import Autoencoder


class Settings(AutoencoderSettings):
    pass


def build(settings: Settings, shape: Shape) -> Network:
    layers = list(stack(settings, shape, partial(GCNConv, bias=False)))
    return Network(layers) if settings.loss == "sampled" else Autoencoder(layers, settings, shape)
