"""The graph auto-encoder: a GCN whose dot products rebuild the edges (Kipf and Welling 2016)."""

from functools import partial

from graphmill.nn.gcn import GCNConv
from graphmill.nn.network import Network, Shape, stack
from graphmill.nn.reconstruction import Autoencoder
from graphmill.settings.model import AutoencoderSettings


class Settings(AutoencoderSettings):
    pass


def build(settings: Settings, shape: Shape) -> Network:
    layers = list(stack(settings, shape, partial(GCNConv, bias=False)))
    return Network(layers) if settings.loss == "sampled" else Autoencoder(layers, settings, shape)
