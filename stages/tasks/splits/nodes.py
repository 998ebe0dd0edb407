"""Labelled nodes, each with a role."""

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.graph.flatten import flatten
from graphmill.graph.record import Graph, Nodes, Role
from graphmill.graph.view import WHOLE_VIEW
from graphmill.settings.random_split import RandomSplit
from graphmill.storage.artifact import Arrays, Metadata, nested
from graphmill.tasks.splits.pairs import ends_of, pairs_of
from graphmill.tasks.splits.stratified import random_splits


def divide(
    graph: Graph, split: str | RandomSplit, views: list[str], transfer_to: str | None = None
) -> tuple[Arrays, Metadata]:
    flat = flatten(graph)
    nodes, edges = flat.nodes, flat.edges
    pupils = np.zeros(len(nodes), bool)
    pupils[graph.span(transfer_to) if transfer_to else []] = True
    if not (taught := nodes.labelled & ~pupils).any():
        lacking = f"No type other than {transfer_to} has" if transfer_to else "The graph has no"
        raise GraphmillError(f"{lacking} labels, so there is nothing to learn on its nodes.")
    roles = nodes.splits[split] if isinstance(split, str) else random_splits(nodes, split, taught)
    roles = roles * taught
    if transfer_to:
        roles[roles == Role.TEST] = Role.NONE
        roles[:, pupils & nodes.labelled] = Role.TEST
    metadata = described(nodes, split, roles, "nodes", tested=not transfer_to)

    arrays = {"roles": roles, "targets": nodes.labels}
    for own, view in zip(roles, views, strict=True):
        if view != WHOLE_VIEW:
            visible = own < Role.VALIDATION
            kept = visible[edges.indices] & visible[edges.destinations()]
            arrays |= nested(f"views/{view}", {"nodes": visible, "edges": kept})
    if transfer_to:
        heard = edges.keep(pupils[edges.indices])
        if not ((roles == Role.VALIDATION) & (np.diff(heard.indptr) > 0)).any(axis=1).all():
            raise GraphmillError(
                f"No validation node has an edge from a node of type {transfer_to}."
            )
        arrays |= nested("transfer", {"indptr": heard.indptr, "indices": heard.indices})
    future = {name: relation for name, relation in graph.relations.items() if relation.future}
    for name, relation in future.items():
        pairs, entries = pairs_of(graph, relation)
        labels = {} if relation.labels is None else {"labels": relation.labels[entries]}
        arrays |= nested(f"future/{name}", {"pairs": pairs, **labels})
    teachers = np.unique(graph.types[taught]).tolist()
    transfer = [list(graph.node_types).index(transfer_to)] if transfer_to else []
    return arrays, metadata | {
        "labelled_types": teachers,
        "transfer_types": transfer,
        "future": {name: ends_of(graph, relation) for name, relation in future.items()},
    }


def described(
    rows: Nodes, split: str | RandomSplit, roles: np.ndarray, unit: str, tested: bool = True
) -> Metadata:
    """The facts of a split of labelled nodes or graphs. One that lacks a part is refused."""
    official = isinstance(split, str)
    # A split that comes with the graph may do without a test.
    for role in (Role.TRAIN, Role.VALIDATION, Role.TEST)[: 3 if tested and not official else 2]:
        if not (roles == role).any(axis=1).all():
            raise GraphmillError(
                f"The split {split if official else vars(split)} leaves no {role.name.lower()} "
                f"{unit} among the {rows.labelled.sum():,} labelled ones. Label more, or ask for "
                "smaller parts."
            )
    folds = None if isinstance(split, str) else split.folds
    return {
        "name": split if official else f"{folds} folds" if folds else "random",
        "folds": folds,
        "classes": rows.classes,
        "logarithm": rows.logarithm,
        "separator": rows.encoding.get("nodes", {}).get("separator") or "|",
        "sizes": np.bincount(roles[0], minlength=len(Role))[1:].tolist(),
    }
