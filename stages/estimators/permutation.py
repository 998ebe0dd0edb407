"""Permutation importance (Breiman 2001) on validation examples, by the columns of the tables."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from ..graph.database import Database
from ..graph.record import Graph, Role
from ..graph.relations import undirected
from ..graph.view import View
from ..storage.importance import Importance, Whose
from ..tasks.labelled import LabelledTask
from .altered_databases import Suspect, shuffled, suspects, without
from .base import BaseEstimator
from .columns import column_spans, node_columns, positions, replaced, shortlist
from .pipeline import with_transforms

MOST_EXAMPLES = 2000
# So many nodes are asked about even if some of them are then neighbours.
FEWEST_NODES = 30


def importances(
    estimator: BaseEstimator, task: LabelledTask, view: View, graph: Graph, deadline: float
) -> list[Importance]:
    """The most important first. A `TimeoutError` is raised once the deadline has passed."""
    estimator.prepare(view)
    task = task.sampled(MOST_EXAMPLES)
    if task.unit == "nodes" and not task.metadata.transfer_types:
        task = _apart(task, view)
    nodes = task.nodes(Role.VALIDATION)
    labels = torch.from_numpy(task.example_labels(Role.VALIDATION))
    guess = torch.from_numpy(task.target.prior(task.training_labels)).repeat(len(labels), 1)
    error_of_guess = float(task.target.loss(guess.float(), labels)) or 1.0

    def error(task: LabelledTask, view: View) -> float:
        if time.time() > deadline:
            raise TimeoutError
        outputs = estimator.predict(with_transforms(estimator, view), nodes)
        output = task.examples(outputs, Role.VALIDATION)[0].cpu()
        return float(task.target.loss(output, labels)) / error_of_guess

    unchanged = error(task, view)
    of_rows = _of_tables if isinstance(graph, Database) else _of_nodes
    found = [
        *of_rows(task, view, graph, lambda other: error(task, other) - unchanged),
        *_of_pairs(task, graph, lambda other: error(other, view) - unchanged),
    ]
    return sorted(found, key=lambda importance: -importance.rise)


def _of_nodes(
    task: LabelledTask, view: View, graph: Graph, rise_on: Callable[[View], float]
) -> Iterator[Importance]:
    columns = node_columns(graph)
    everyone = np.arange(len(view.visible))
    # Each node takes the values of another of its type.
    donors = np.lexsort([np.random.default_rng(0).random(len(everyone)), view.node_types()])

    def rise(names: list[str], rows: np.ndarray) -> float:
        chosen = positions(columns, names)
        values = view.features[donors[rows]][:, chosen]
        return rise_on(replace(view, features=replaced(view.features, rows, chosen, values)))

    sides: dict[Whose, np.ndarray] = {"nodes": everyone}
    if task.unit == "nodes":
        asked = task.nodes(Role.VALIDATION)
        sides = {"own": asked, "neighbours": np.setdiff1d(everyone, asked)}
    for name in shortlist(list(columns), lambda names: rise(names, everyone)):
        for whose, rows in sides.items():
            # The asked nodes do not have the columns of other types.
            if abs(view.features[rows][:, columns[name]]).sum():
                yield Importance(column=name, whose=whose, rise=rise([name], rows))


def _of_tables(
    task: LabelledTask, view: View, graph: Graph, rise_on: Callable[[View], float]
) -> Iterator[Importance]:
    asked = task.nodes(Role.VALIDATION)

    def rise(chosen: list[Suspect]) -> float:
        return rise_on(without(view, chosen, asked, shuffled))

    tables, columns = suspects(cast(Database, graph))
    for table in tables:
        yield Importance(column=table.name, whose="rows", rise=rise([table]))
    for column in shortlist(columns, rise):
        whose: Whose = "own" if column.own else "neighbours"
        yield Importance(column=column.name, whose=whose, rise=rise([column]))


def _of_pairs(
    task: LabelledTask, graph: Graph, rise_in: Callable[[LabelledTask], float]
) -> Iterator[Importance]:
    """The columns of the rows of an edge table, where those are the examples."""
    if (features := task.split.features) is None:
        return
    columns = column_spans(graph.relations[str(task.metadata.relation)].encoding, features.shape[1])
    asked = np.flatnonzero(task.roles == Role.VALIDATION)
    donors = np.random.default_rng(0).permutation(asked)

    def rise(names: list[str]) -> float:
        chosen = positions(columns, names)
        mixed = replaced(features, asked, chosen, features[np.ix_(donors, chosen)])
        return rise_in(task.with_split(replace(task.split, features=mixed)))

    for name in shortlist(list(columns), rise):
        yield Importance(column=name, whose="own", rise=rise([name]))


def _apart(task: LabelledTask, view: View) -> LabelledTask:
    """The task with validation nodes of which no two are neighbours.

    Shuffling their own values then leaves their neighbours' as they are.
    """
    edges = undirected(view.edges)
    order = np.random.default_rng(0).permutation(task.nodes(Role.VALIDATION))
    blocked = np.zeros(edges.node_count, bool)
    for node in order:
        if not blocked[node]:
            blocked[edges.indices[edges.indptr[node] : edges.indptr[node + 1]]] = True
    neighbours = order[blocked[order]]
    missing = max(0, FEWEST_NODES - (len(order) - len(neighbours)))
    roles = task.roles.copy()
    roles[neighbours[missing:]] = Role.NONE
    return task.with_split(replace(task.split, roles=roles))
