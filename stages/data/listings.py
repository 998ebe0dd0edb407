"""Node tables, edge tables and a table of targets, all as rows with keys and times."""

from typing import Any, Literal, NamedTuple

from ..io.ids import NO_IDS
from ..io.table import Table
from ..settings.tables import EdgeTable, NodeTable
from ..settings.targets import TARGETS, TargetTable
from .dataset import EdgeSource
from .edge_columns import end_columns
from .features import has_no_key, is_feature, other_columns

Origin = Literal["nodes", "edges", "targets"]


class Listing(NamedTuple):
    """A table of a database. Its `settings` name every feature, as the table spells it.

    origin:    the key of the study that it stands under
    key:       its column of ids, if it has one
    symmetric: whether its two links are the ends of an undirected edge
    """

    settings: NodeTable
    table: Table
    origin: Origin
    key: str | None = None
    symmetric: bool = False


def of_nodes(settings: NodeTable, table: Table) -> Listing:
    key = None if has_no_key(settings, table) else table.find(settings.id)
    features = settings.features
    if features is None:
        timing = [table.find(settings.time)] if isinstance(settings.time, str) else []
        others = (name for name in other_columns(table, settings) if name not in timing)
        features = [name for name in others if is_feature(table[name])]
    return Listing(_spelled(settings, table, features), table, "nodes", key)


def of_edges(source: EdgeSource) -> Listing:
    """Each edge is a row with a link to either end. Its weight and its relation are features."""
    edges, table = source
    ends = [column.name for column in end_columns(table, edges, NO_IDS)]
    links = dict(zip(ends, (edges.source_type, edges.target_type), strict=True))
    kinds = ({edges.relation: "category"} if edges.relation else {}) | edges.kinds
    settings = _as_node_table(edges, type=edges.name, links=links, kinds=kinds, header=table.header)
    features = [*edges.features, *filter(None, [edges.weight, edges.relation])]
    symmetric = edges.source_type == edges.target_type and not edges.directed
    return Listing(_spelled(settings, table, features), table, "edges", symmetric=symmetric)


def of_targets(targets: TargetTable, table: Table) -> Listing:
    settings = _as_node_table(targets, type=TARGETS, id="id", links={targets.id: targets.type})
    return Listing(_spelled(settings, table, targets.features), table, "targets")


def _as_node_table(settings: EdgeTable | TargetTable, **changes: Any) -> NodeTable:
    return NodeTable(**settings.model_dump(include=set(NodeTable.model_fields)) | changes)


def _spelled(settings: NodeTable, table: Table, features: list[str]) -> NodeTable:
    """The settings with the table's own spelling of each column. An outcome is no feature."""
    outcomes = list(dict.fromkeys(map(table.find, settings.outcomes)))
    names = dict.fromkeys(map(table.find, features))
    time = settings.time
    if isinstance(time, dict):
        time = {"from": table.find(time["from"])}
    spelled = {
        "links": {table.find(column): target for column, target in settings.links.items()},
        "features": [name for name in names if name not in outcomes],
        "outcomes": outcomes,
        "time": table.find(time) if isinstance(time, str) else time,
    }
    return settings.model_copy(update=spelled)
