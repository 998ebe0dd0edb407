"""Fine-tuning: starting a network from the weights of a saved one."""

import logging

import torch

from graphmill.errors import GraphmillError
from graphmill.estimators.method import Method
from graphmill.nn.network import Network
from graphmill.storage.artifact import Artifact, within
from graphmill.tasks.targets.kinds import Target, read_target

log = logging.getLogger(__name__)


def start_from(path: str, network: Network, method: Method, target: Target) -> None:
    """Copy each layer that has the same shapes. The last must also predict the same thing."""
    saved, name = Artifact(path, "model"), method.settings["model"]["name"]
    if (other := saved.metadata["model"]["name"]) != name:
        raise GraphmillError(
            f"`initial`: {path} holds a {other}, from which a {name} cannot start."
        )
    old = read_target(saved.metadata["target"])
    same_names = getattr(old, "names", None) == getattr(target, "names", None)
    same_target = old.kind == target.kind and same_names
    parts = {f"layers.{n}.": layer for n, layer in enumerate(network) if layer.state_dict()}
    last, weights, copied = list(parts)[-1], within("weights", saved.arrays), []
    for prefix, part in (
        parts | ({"decoder.": network.decoder} if network.decoder else {})
    ).items():
        own = {
            k.removeprefix(prefix): torch.from_numpy(w)
            for k, w in weights.items()
            if k.startswith(prefix)
        }
        fits = {k: w.shape for k, w in own.items()} == {
            k: w.shape for k, w in part.state_dict().items()
        }
        if fits and (same_target or prefix not in (last, "decoder.")):
            part.load_state_dict(own)
            copied.append(prefix.strip("."))
    if not copied:
        raise GraphmillError(
            f"`initial`: no layer of {path} fits. Give the model its width and depth, and the "
            "graph its features: `encoders_from` does that for a node table."
        )
    log.debug("took %s from %s", ", ".join(copied), path)
