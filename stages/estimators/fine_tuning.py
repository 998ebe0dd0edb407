"""Fine-tuning: starting a network from the weights of a saved one."""

import logging

import torch
from torch import nn

from graphmill.errors import GraphmillError
from graphmill.nn.network import Network
from graphmill.storage.artifact import Arrays
from graphmill.storage.models import StoredModel
from graphmill.tasks.targets.kinds import Target, read_target

log = logging.getLogger(__name__)


def start_from(initial: StoredModel, network: Network, name: str, target: Target) -> None:
    """Copy each layer that has the same shapes. The last must also predict the same thing."""
    if (other := initial.metadata.network or initial.metadata.model.name) != name:
        raise GraphmillError(f"`initial` holds a {other}, from which a {name} cannot start.")
    parts: dict[str, nn.Module] = {
        f"layers.{number}": layer for number, layer in enumerate(network) if layer.state_dict()
    }
    if not _same_meaning(read_target(initial.metadata.target), target):
        parts.popitem()
    elif network.decoder is not None:
        parts["decoder"] = network.decoder
    copied = [prefix for prefix, part in parts.items() if _copy(initial.network, prefix, part)]
    if not copied:
        raise GraphmillError(
            "No layer of `initial` fits. Give the model its width and depth, and the graph its "
            "features: `encoders_from` does that for a node table."
        )
    log.debug("took %s from the initial model", ", ".join(copied))


def _same_meaning(old: Target, new: Target) -> bool:
    return old.kind == new.kind and getattr(old, "names", None) == getattr(new, "names", None)


def _copy(weights: Arrays, prefix: str, part: nn.Module) -> bool:
    """Load the part's weights if they have its shapes, and say whether they did."""
    stored = {
        name.removeprefix(f"{prefix}."): torch.from_numpy(array)
        for name, array in weights.items()
        if name.startswith(f"{prefix}.")
    }
    wanted = {name: tensor.shape for name, tensor in part.state_dict().items()}
    fits = {name: tensor.shape for name, tensor in stored.items()} == wanted
    if fits:
        part.load_state_dict(stored)
    return fits
