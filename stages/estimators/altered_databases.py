"""Views of a database in which a table or a column says nothing, to see what depends on it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..graph.database import Database
from ..graph.record import FeatureMatrix, Link
from ..graph.view import View
from .columns import replaced

# Makes other values for some rows of a table's (n, c) features.
Blur = Callable[[FeatureMatrix, np.ndarray], FeatureMatrix]


class Suspect(NamedTuple):
    """A column of the examples' `own` rows or of all others, or with none, a table's rows."""

    table: str
    column: str | None = None
    own: bool = False

    @property
    def name(self) -> str:
        return self.table if self.column is None else f"{self.table}: {self.column}"


def suspects(database: Database) -> tuple[list[Suspect], list[Suspect]]:
    """The tables whose rows an example may reach from the rows that they name, and the columns."""
    forecast = database.forecast
    tables = []
    columns = []
    for name, nodes in database.node_types.items():
        is_seen = database.is_seen(name)
        if nodes.links and is_seen:
            tables.append(Suspect(name))
        for column in nodes.encoding.columns:
            if name == forecast.table and column not in nodes.outcomes:
                columns.append(Suspect(name, column, own=True))
            if is_seen:
                columns.append(Suspect(name, column))
    return tables, columns


def without(view: View, chosen: list[Suspect], examples: np.ndarray, blur: Blur) -> View:
    """A table's rows lose their links, and a column is blurred. The examples keep their links."""
    database = view.database
    assert database
    tables = dict(database.node_types)
    for table, column, own in chosen:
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
        # An example never sees its own outcomes, and a later one does.
        rows = np.flatnonzero((is_example == own) | (column in nodes.outcomes))
        span = nodes.encoding.spans()[column]
        values = blur(nodes.features[:, span], rows)
        tables[table] = replace(nodes, features=replaced(nodes.features, rows, span, values))
    return replace(view, database=replace(database, node_types=tables))


def shuffled(features: FeatureMatrix, rows: np.ndarray) -> FeatureMatrix:
    return features[np.random.default_rng(0).permutation(rows)]


def averaged(features: FeatureMatrix, rows: np.ndarray) -> FeatureMatrix:
    """The rows all get the mean. Values that under a hundredth of the rows have get none."""
    means = np.asarray(features.mean(axis=0), np.float32)
    common = np.flatnonzero(np.asarray((features != 0).mean(axis=0)) >= 0.01)
    kept = np.zeros_like(means)
    kept[common] = means[common]
    if isinstance(features, np.ndarray):
        return np.broadcast_to(kept, (len(rows), len(kept)))
    return type(features)(kept[None])[np.zeros(len(rows), int)]
