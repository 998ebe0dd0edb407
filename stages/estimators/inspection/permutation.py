"""Permutation importance (Breiman 2001) of the input columns, on validation examples."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch

from ...graph.record import Graph, Role
from ...graph.relations import undirected
from ...graph.view import View
from ...storage.importance import Importance, Whose
from ...tasks.labelled import LabelledTask
from ..base import BaseEstimator
from ..restored import with_transforms
from .ablation import (
    FeatureGroup,
    ablate,
    feature_groups,
    impute_by_shuffling,
    node_columns,
    shortlist,
    table_columns,
    with_values,
)

MAX_EXAMPLES = 2000
# At least this many validation nodes are used, even if some of them are adjacent.
MIN_NODES = 30


def importances(
    estimator: BaseEstimator, task: LabelledTask, view: View, graph: Graph, deadline: float
) -> list[Importance]:
    """Return the inputs by decreasing importance, or raise `TimeoutError` after the deadline.

    An importance is the rise in validation loss, as a fraction of a constant prediction's loss.
    """
    estimator.prepare(view)
    task = task.subsampled(MAX_EXAMPLES)
    if task.unit == "nodes" and not task.metadata.transfer_types:
        task = _without_adjacent_nodes(task, view)
    nodes = task.nodes(Role.VALIDATION)
    labels = torch.from_numpy(task.example_labels(Role.VALIDATION))
    prior = torch.from_numpy(task.target.prior(task.training_labels)).repeat(len(labels), 1)
    prior_loss = float(task.target.loss(prior.float(), labels)) or 1.0

    def loss(task: LabelledTask, view: View) -> float:
        if time.time() > deadline:
            raise TimeoutError
        outputs = estimator.predict(with_transforms(estimator, view), nodes)
        output = task.examples(outputs, Role.VALIDATION)[0].cpu()
        return float(task.target.loss(output, labels)) / prior_loss

    baseline = loss(task, view)
    measure = _linked_table_importances if view.database else _node_importances
    results = [
        *measure(task, view, graph, lambda permuted: loss(task, permuted) - baseline),
        *_pair_importances(task, graph, lambda permuted: loss(permuted, view) - baseline),
    ]
    return sorted(results, key=lambda importance: -importance.rise)


def _node_importances(
    task: LabelledTask, view: View, graph: Graph, loss_increase: Callable[[View], float]
) -> Iterator[Importance]:
    columns = node_columns(graph)
    all_nodes = np.arange(len(view.visible))
    # A random permutation within each node type.
    permutation = np.lexsort([np.random.default_rng(0).random(len(all_nodes)), view.node_types()])

    def rise(names: list[str], rows: np.ndarray) -> float:
        indices = np.concatenate([columns[name] for name in names])
        values = view.features[permutation[rows]][:, indices]
        features = with_values(view.features, rows, indices, values)
        return loss_increase(replace(view, features=features))

    row_sets: dict[Whose, np.ndarray] = {"nodes": all_nodes}
    if task.unit == "nodes":
        examples = task.nodes(Role.VALIDATION)
        row_sets = {"own": examples, "neighbours": np.setdiff1d(all_nodes, examples)}
    for name in shortlist(list(columns), lambda names: rise(names, all_nodes)):
        for whose, rows in row_sets.items():
            # A column of another node type is all zeros in these rows.
            if abs(view.features[rows][:, columns[name]]).sum():
                yield Importance(column=name, whose=whose, rise=rise([name], rows))


def _linked_table_importances(
    task: LabelledTask, view: View, graph: Graph, loss_increase: Callable[[View], float]
) -> Iterator[Importance]:
    examples = task.nodes(Role.VALIDATION)

    def rise(groups: list[FeatureGroup]) -> float:
        return loss_increase(ablate(view, groups, examples, impute_by_shuffling))

    tables, columns = feature_groups(view)
    for table in tables:
        yield Importance(column=table.name, whose="rows", rise=rise([table]))
    for column in shortlist(columns, rise):
        whose: Whose = "own" if column.own else "neighbours"
        yield Importance(column=column.name, whose=whose, rise=rise([column]))


def _pair_importances(
    task: LabelledTask, graph: Graph, loss_increase: Callable[[LabelledTask], float]
) -> Iterator[Importance]:
    """Measure the columns of the edge table, if its rows are the examples."""
    if (features := task.split.features) is None:
        return
    relation = graph.relations[str(task.metadata.relation)]
    columns = table_columns(relation.encoding, features.shape[1])
    examples = np.flatnonzero(task.roles == Role.VALIDATION)
    permutation = np.random.default_rng(0).permutation(examples)

    def rise(names: list[str]) -> float:
        indices = np.concatenate([columns[name] for name in names])
        permuted = with_values(features, examples, indices, features[np.ix_(permutation, indices)])
        return loss_increase(task.with_split(replace(task.split, features=permuted)))

    for name in shortlist(list(columns), rise):
        yield Importance(column=name, whose="own", rise=rise([name]))


def _without_adjacent_nodes(task: LabelledTask, view: View) -> LabelledTask:
    """Keep an independent set of validation nodes, so that permuting them changes no neighbour."""
    edges = undirected(view.edges)
    order = np.random.default_rng(0).permutation(task.nodes(Role.VALIDATION))
    blocked = np.zeros(edges.node_count, bool)
    for node in order:
        if not blocked[node]:
            blocked[edges.indices[edges.indptr[node] : edges.indptr[node + 1]]] = True
    neighbours = order[blocked[order]]
    shortfall = max(0, MIN_NODES - (len(order) - len(neighbours)))
    roles = task.roles.copy()
    roles[neighbours[shortfall:]] = Role.NONE
    return task.with_split(replace(task.split, roles=roles))
