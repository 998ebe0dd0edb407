"""A table in memory together with its settings."""

from dataclasses import dataclass

from ..encoders.base import FeatureMatrix
from ..errors import GraphmillError
from ..graph.encoding import Origin
from ..io.layout import normalise_name
from ..io.table import Table
from ..settings.tables import EdgeTable, NodeTable


@dataclass(frozen=True)
class NodeData:
    """A table whose rows become nodes. In a temporal database, that is every table.

    matrix:    precomputed features, with a row for each row of the table
    origin:    the study key that the table is listed under
    key:       in a temporal database, its primary key column, if it has one
    symmetric: whether its two foreign keys are the endpoints of an undirected edge
    """

    settings: NodeTable
    table: Table
    matrix: FeatureMatrix | None = None
    origin: Origin = "nodes"
    key: str | None = None
    symmetric: bool = False

    @property
    def type(self) -> str:
        return self.settings.type


@dataclass(frozen=True)
class EdgeData:
    """A table whose rows become edges."""

    settings: EdgeTable
    table: Table


def primary_key(settings: NodeTable, table: Table) -> str | None:
    """Return the id column. A table with foreign keys or timestamps may have none."""
    is_optional = settings.id in ("id", "none") and bool(settings.links or settings.time)
    if is_optional and settings.id not in map(normalise_name, table.names):
        return None
    return table.find(settings.id)


def candidate_features(settings: NodeTable, table: Table) -> list[str]:
    """List the named columns to which the settings give no other role."""
    roles = [primary_key(settings, table), settings.split, settings.graph, *settings.label_columns]
    taken = [table.find(name) for name in roles if name]
    if len(set(taken)) < len(taken):
        raise GraphmillError(
            f"{table.file}: the id, the label, the split and the graph need a column each."
        )
    taken += map(table.find, [*settings.links, *settings.outcomes])
    return [name for name in table.named if name not in taken]
