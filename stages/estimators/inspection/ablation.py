"""Removing the information in a column or a table from a view, to measure what depends on it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from ...graph.record import Encoding, FeatureMatrix, Graph, Link
from ...graph.view import View

# A precomputed feature matrix with more columns than this is treated as a single column.
MAX_MATRIX_COLUMNS = 64
# With more inputs than this, they are screened in groups before they are tested one by one.
MAX_TESTED = 16
GROUPS = 12

Input = TypeVar("Input")
# Maps a table's (n, c) features and k row indices to the (k, c) values that replace those rows.
Imputer = Callable[[FeatureMatrix, np.ndarray], FeatureMatrix]


class FeatureGroup(NamedTuple):
    """An input of a forecast: a column of a table or, if `column` is None, the table's rows."""

    table: str
    column: str | None = None
    own: bool = False  # whether it is the column in the examples' own rows, or in all others

    @property
    def name(self) -> str:
        return self.table if self.column is None else f"{self.table}: {self.column}"


def shortlist(inputs: list[Input], effect: Callable[[list[Input]], float]) -> list[Input]:
    """Halve the inputs by group testing, keeping those with the larger effect, until few remain."""
    while len(inputs) > MAX_TESTED:
        groups = sorted((inputs[n::GROUPS] for n in range(GROUPS)), key=effect, reverse=True)
        inputs = [member for group in groups[: GROUPS // 2] for member in group]
    return inputs


def node_columns(graph: Graph) -> dict[str, np.ndarray]:
    """Map each column of the node tables to the indices of its features in a view."""
    columns: dict[str, np.ndarray] = {}
    start = 0
    for node_type, nodes in graph.node_types.items():
        prefix = f"{node_type}: " if len(graph.node_types) > 1 else ""
        if not nodes.encoding.stand_in:
            spans = table_columns(nodes.encoding, nodes.features.shape[1])
            columns |= {prefix + name: start + span for name, span in spans.items()}
        start += nodes.features.shape[1]
    return columns


def table_columns(encoding: Encoding, width: int) -> dict[str, np.ndarray]:
    """Map each column of one table to the indices of its features, of which there are `width`."""
    spans = encoding.spans()
    precomputed = np.arange(sum(map(len, spans.values())), width)
    if len(precomputed) > MAX_MATRIX_COLUMNS:
        return spans | {"the feature matrix": precomputed}
    return spans | {f"feature {n}": precomputed[n : n + 1] for n in range(len(precomputed))}


def with_values(
    features: FeatureMatrix, rows: np.ndarray, columns: np.ndarray, values: FeatureMatrix
) -> FeatureMatrix:
    """Return a copy of the features with `values` in the block that rows and columns select."""
    if isinstance(features, np.ndarray):
        copy = features.copy()
        copy[np.ix_(rows, columns)] = values
        return copy
    change = sparse.coo_array(sparse.csr_array(values) - features[rows][:, columns])
    indices = (rows[change.row], columns[change.col])
    return sparse.csr_array(features + sparse.csr_array((change.data, indices), features.shape))


def feature_groups(view: View) -> tuple[list[FeatureGroup], list[FeatureGroup]]:
    """List the inputs of a forecast: the visible tables that have foreign keys, and the columns."""
    database = view.database
    assert database
    tables = []
    columns = []
    for name, nodes in database.node_types.items():
        is_visible = database.is_seen(name)
        if nodes.links and is_visible:
            tables.append(FeatureGroup(name))
        for column in nodes.encoding.columns:
            if name == database.forecast.table and column not in nodes.outcomes:
                columns.append(FeatureGroup(name, column, own=True))
            if is_visible:
                columns.append(FeatureGroup(name, column))
    return tables, columns


def ablate(view: View, groups: list[FeatureGroup], examples: np.ndarray, impute: Imputer) -> View:
    """Impute the groups' columns, and clear their tables' foreign keys except in the examples."""
    database = view.database
    assert database
    tables = dict(database.node_types)
    for table, column, own in groups:
        nodes = tables[table]
        is_example = np.zeros(len(nodes), bool)
        is_example[examples if table == database.forecast.table else []] = True
        if column is None:
            links = {
                name: Link(link.target, np.where(is_example, link.rows, -1))
                for name, link in nodes.links.items()
            }
            tables[table] = replace(nodes, links=links)
            continue
        # An example's outcomes are hidden from itself, but later examples read them.
        rows = np.flatnonzero((is_example == own) | (column in nodes.outcomes))
        span = nodes.encoding.spans()[column]
        values = impute(nodes.features[:, span], rows)
        tables[table] = replace(nodes, features=with_values(nodes.features, rows, span, values))
    return replace(view, database=replace(database, node_types=tables))


def impute_by_shuffling(features: FeatureMatrix, rows: np.ndarray) -> FeatureMatrix:
    return features[np.random.default_rng(0).permutation(rows)]


def impute_by_mean(features: FeatureMatrix, rows: np.ndarray) -> FeatureMatrix:
    """Use the mean, or 0 for a feature that is non-zero in under 1 % of the rows."""
    means = np.array(features.mean(axis=0), np.float32)
    means[np.asarray((features != 0).mean(axis=0)) < 0.01] = 0
    if isinstance(features, np.ndarray):
        return np.broadcast_to(means, (len(rows), len(means)))
    return type(features)(means[None])[np.zeros(len(rows), int)]
