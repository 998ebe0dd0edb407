"""Splitting labelled nodes into training, validation and test sets."""

from collections.abc import Mapping

import numpy as np

from ...data.cells import refit_encoders
from ...errors import GraphmillError
from ...graph.flatten import flatten
from ...graph.record import PARTS, Adjacency, Graph, Nodes, Role
from ...graph.view import WHOLE_VIEW
from ...settings.split import SplitSettings
from ...storage.arrays import matrix_arrays
from ...storage.artifact import Arrays, add_prefix
from ...storage.splits import FittedEncoders, SplitMetadata
from .pairs import endpoint_ranges, sorted_events
from .stratified import random_splits


def divide(
    graph: Graph,
    split: str | SplitSettings,
    views: list[tuple[str, str]],
    transfer_to: str | None = None,
) -> tuple[Arrays, SplitMetadata]:
    flat = flatten(graph)
    nodes = flat.nodes
    in_target_type = np.zeros(len(nodes), bool)
    in_target_type[graph.span(transfer_to) if transfer_to else []] = True
    usable = nodes.labelled & ~in_target_type
    if not usable.any():
        subject = f"No type other than {transfer_to} has" if transfer_to else "The graph has no"
        raise GraphmillError(f"{subject} labels, so there is nothing to learn on its nodes.")
    roles = nodes.splits[split] if isinstance(split, str) else random_splits(nodes, split, usable)
    roles = roles * usable
    if transfer_to:
        roles[roles == Role.TEST] = Role.NONE
        roles[:, in_target_type & nodes.labelled] = Role.TEST
    metadata = split_metadata(nodes, split, roles, "nodes", needs_test=not transfer_to)

    arrays = {"roles": roles, "targets": nodes.labels}
    encoders = []
    for draw, (training, evaluation) in enumerate(views):
        visible = roles[draw] < Role.VALIDATION
        if training != WHOLE_VIEW:
            arrays |= _induced_view(training, flat.edges, visible)
        if evaluation != WHOLE_VIEW:
            masks = {name: (visible[graph.types == n],) for n, name in enumerate(graph.node_types)}
            features, encodings = refit_features(graph, draw, masks)
            arrays |= _induced_view(evaluation, flat.edges, np.ones_like(visible)) | features
            encoders.append(encodings)
    if transfer_to:
        arrays |= add_prefix("transfer", _transfer_edges(flat.edges, in_target_type, roles))
    future = {name: relation for name, relation in graph.relations.items() if relation.future}
    for name in future:
        events = sorted_events(graph, name)
        labels = {} if events.labels is None else {"labels": events.labels}
        arrays |= add_prefix(f"future/{name}", {"pairs": events.pairs(), **labels})
    details = {
        "labelled_types": np.unique(graph.types[usable]).tolist(),
        "transfer_types": [list(graph.node_types).index(transfer_to)] if transfer_to else [],
        "future": {name: endpoint_ranges(graph, relation) for name, relation in future.items()},
        "later_edges": any(relation.has_times for relation in graph.relations.values())
        or any(n.encoding.table and n.encoding.table.time for n in graph.node_types.values()),
        "refitted": encoders,
    }
    return arrays, metadata.model_copy(update=details)


def split_metadata(
    rows: Nodes, split: str | SplitSettings, roles: np.ndarray, unit: str, needs_test: bool = True
) -> SplitMetadata:
    """Return the metadata of a split of nodes or graphs, refusing one with an empty subset."""
    predefined = isinstance(split, str)
    # A split that comes with the graph may have no test set.
    for role in PARTS if needs_test and not predefined else PARTS[:2]:
        if not (roles == role).any(axis=1).all():
            raise GraphmillError(
                f"The split {split if predefined else vars(split)} leaves no {role.name.lower()} "
                f"{unit} among the {rows.labelled.sum():,} labelled ones. Label more, or change "
                "the sizes under `split`."
            )
    folds = None if isinstance(split, str) else split.folds
    return SplitMetadata(
        name=split if isinstance(split, str) else f"{folds} folds" if folds else "random",
        folds=folds,
        classes=rows.classes,
        logarithm=rows.logarithm,
        separator=rows.label_separator,
        sizes=np.bincount(roles[0], minlength=len(Role))[1:].tolist(),
    )


def _induced_view(name: str, edges: Adjacency, visible: np.ndarray) -> Arrays:
    mask = visible[edges.indices] & visible[edges.destinations()]
    return add_prefix(f"views/{name}", {"nodes": visible, "edges": mask})


def refit_features(
    graph: Graph, draw: int, masks: Mapping[str, tuple[np.ndarray, ...]]
) -> tuple[Arrays, dict[str, FittedEncoders]]:
    """Encode each node type's feature columns with encoders fitted on its training rows only.

    `masks` has each type's training rows, as the arguments of `refit_encoders`.
    """
    arrays = Arrays()
    encoders = {}
    for number, (name, nodes) in enumerate(graph.node_types.items()):
        if nodes.cells is not None:
            nodes = refit_encoders(nodes, *masks[name])
            arrays |= add_prefix(f"refitted/{draw}/{number}", matrix_arrays(nodes.features))
            width = nodes.features.shape[1]
            encoders[name] = FittedEncoders(number=number, encoding=nodes.encoding, features=width)
    return arrays, encoders


def _transfer_edges(edges: Adjacency, in_target_type: np.ndarray, roles: np.ndarray) -> Arrays:
    """Select the edges from the type `transfer_to`, which are used to predict validation nodes."""
    edges = edges.keep(in_target_type[edges.indices])
    reached = np.diff(edges.indptr) > 0
    if not ((roles == Role.VALIDATION) & reached).any(axis=1).all():
        raise GraphmillError(
            "No validation node has an edge from a node of the type `transfer_to`."
        )
    return {"indptr": edges.indptr, "indices": edges.indices}
