"""Fine-tuning a saved model: copying its weights, and checking that its labels do not leak."""

import json

import numpy as np
import pyarrow as pa
from torch import nn

from ..errors import GraphmillError
from ..graph.flatten import node_identifiers
from ..graph.record import Graph, Role
from ..io.ids import index_of
from ..logs import get_logger
from ..nn.network import Network
from ..nn.restoring import load_weights
from ..settings.method import NamedModel
from ..settings.registry import load
from ..settings.task import Level, capabilities
from ..storage.artifact import Arrays
from ..storage.models import StoredModel
from ..storage.splits import Split
from ..tasks.objectives.kinds import Objective, read_objective
from .network_builder import submodule_weights

# Examples with equal ids are assumed identical if this fraction of each class's labels agree.
MIN_AGREEMENT = 0.9

log = get_logger(__name__)


def copy_weights(
    pretrained: StoredModel, network: Network, name: str, objective: Objective
) -> None:
    """Copy each layer whose shapes match. The output layer also needs the same objective."""
    model = pretrained.metadata.network or pretrained.metadata.model
    if model.name != name:
        raise GraphmillError(
            f"`initial` holds a {model.name}, from which a {name} cannot start. {_advice(model)}"
        )
    modules: dict[str, nn.Module] = {
        f"layers.{index}": layer for index, layer in enumerate(network) if layer.state_dict()
    }
    old = read_objective(pretrained.metadata.target)
    if old.kind != objective.kind or getattr(old, "names", None) != getattr(
        objective, "names", None
    ):
        modules.popitem()
    elif network.decoder is not None:
        modules["decoder"] = network.decoder
    copied_prefixes = []
    for prefix, module in modules.items():
        weights = submodule_weights(pretrained.network, prefix)
        shapes = {key: tensor.shape for key, tensor in module.state_dict().items()}
        if shapes == {key: array.shape for key, array in weights.items()}:
            load_weights(module, weights)
            copied_prefixes.append(prefix)
    if not copied_prefixes:
        raise GraphmillError(
            f"No layer of `initial` fits. {_advice(model)} The graph also needs the same features, "
            "which `encoders_from` gives to a node table."
        )
    log.debug("copied %s from the pretrained model", ", ".join(copied_prefixes))


def _advice(model: NamedModel) -> str:
    """Return a sentence that says which entry of `models` builds the saved network."""
    if model.family != "models":
        return "It has no network."
    settings = load("nn", model.name).Settings(**model.settings)
    entry = {"name": model.name} | settings.model_dump(mode="json", exclude_defaults=True)
    return f"List the model as {json.dumps(entry)}."


def labelled_examples(split: Split, mask: np.ndarray) -> Arrays:
    """Identify the k examples in a mask, for a saved model to record what it was trained on.

    `ends` holds the index of each example's node or graph, (k, 1), or of its two endpoints, (k, 2).
    `rows` holds each example's row in the edge table, because a pair may repeat.
    """
    ends = split.pairs[mask] if len(split.pairs) else np.flatnonzero(mask)[:, None]
    rows = np.zeros(len(ends), np.int64) if split.rows is None else split.rows[mask]
    return {"ends": ends, "rows": rows, "labels": split.labels[mask]}


def check_leakage(pretrained: StoredModel, graph: Graph, split: Split) -> None:
    """Raise an error if the model was trained on labels that the split holds out."""
    old = pretrained.seen_examples
    new = labelled_examples(split, split.roles >= Role.VALIDATION)
    if not old or old["ends"].shape[1] != new["ends"].shape[1]:
        return
    per_graph = split.graph_index is not None
    if per_graph != (capabilities(pretrained.metadata.task.name).level is Level.GRAPH):
        return
    old_ends = index_of(_ids(pretrained.graph, per_graph), _ids(graph, per_graph))[old["ends"]]
    rows = np.column_stack([np.r_[old_ends, new["ends"]], np.r_[old["rows"], new["rows"]]])
    old_keys, new_keys = np.split(np.unique(rows, axis=0, return_inverse=True)[1], [len(old_ends)])
    overlap, in_old, in_new = np.intersect1d(old_keys, new_keys, return_indices=True)

    old_labels = _as_strings(old["labels"][in_old], pretrained.metadata.target.get("names"))
    new_labels = _as_strings(new["labels"][in_new], split.metadata.classes)
    strata = new_labels if split.metadata.classes else np.zeros(len(overlap))
    agrees = old_labels == new_labels
    if len(overlap) and all(agrees[strata == g].mean() >= MIN_AGREEMENT for g in np.unique(strata)):
        raise GraphmillError(
            f"`initial` has learned the labels of {len(overlap):,} examples that this study holds "
            "out, so its scores would be too high. Use the split that `initial` was trained with "
            "and a model saved without `refit`, or hold out other rows."
        )


def _ids(graph: Graph, per_graph: bool) -> pa.Array:
    if per_graph and graph.collection:
        return graph.collection.graphs.ids
    return node_identifiers(graph)["id"].combine_chunks()


def _as_strings(labels: np.ndarray, classes: list[str] | None) -> np.ndarray:
    """Convert labels to (k,) strings, which can be compared whatever the order of the classes."""
    if not classes:
        return labels.astype(str)
    names = np.array(classes)
    if labels.ndim == 1:
        return names[labels]
    return np.array([str(sorted(names[row == 1])) for row in labels], str)
