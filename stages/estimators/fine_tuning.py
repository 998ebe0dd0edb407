"""Fine-tuning: starting a network from the weights of a saved one."""

import json
import logging

import torch
from torch import nn

from ..errors import GraphmillError
from ..nn.network import Network
from ..settings.registry import load
from ..storage.artifact import Arrays
from ..storage.models import ModelChoice, StoredModel
from ..tasks.targets.kinds import Target, read_target

log = logging.getLogger(__name__)


def copy_initial_weights(initial: StoredModel, network: Network, name: str, target: Target) -> None:
    """Copy each layer that has the same shapes. The last must also predict the same thing."""
    saved = initial.metadata.network or initial.metadata.model
    if saved.name != name:
        raise GraphmillError(
            f"`initial` holds a {saved.name}, from which a {name} cannot start. {_to_list(saved)}"
        )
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
            f"No layer of `initial` fits. {_to_list(saved)} Give the graph its features too: "
            "`encoders_from` does that for a node table."
        )
    log.debug("took %s from the initial model", ", ".join(copied))


def _to_list(saved: ModelChoice) -> str:
    """A sentence with the entry of `models` that makes the saved network."""
    if saved.family != "models":
        return "It has no network."
    design = load("nn", saved.name).Settings(**saved.settings)
    entry = {"name": saved.name} | design.model_dump(mode="json", exclude_defaults=True)
    return f"List the model as {json.dumps(entry)}."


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
