"""Converting node, edge and target tables to one form: rows with foreign keys and timestamps.

The resulting settings list every feature, and spell each column as its table does.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..io.ends import endpoint_columns
from ..io.ids import NO_IDS
from ..io.table import Table
from ..settings.tables import EdgeTable, NodeTable
from ..settings.targets import TARGETS, DerivedTargets, TargetTable
from .features import default_features
from .tables import EdgeData, NodeData, candidate_features, primary_key


def as_temporal_tables(
    nodes: Sequence[NodeData],
    edges: Sequence[EdgeData],
    targets: TargetTable | DerivedTargets | None,
    target_table: Table | None,
) -> list[NodeData]:
    tables = [*map(_from_nodes, nodes), *map(_from_edges, edges)]
    if isinstance(targets, TargetTable) and target_table is not None:
        settings = _as_node_table(targets, type=TARGETS, id="id", links={targets.id: targets.type})
        settings = _resolved(settings, target_table, targets.features)
        tables.append(NodeData(settings, target_table, origin="targets"))
    return tables


def _from_nodes(data: NodeData) -> NodeData:
    settings, table = data.settings, data.table
    features = settings.features
    if features is None:
        timestamp = table.find(settings.time) if isinstance(settings.time, str) else None
        candidates = [name for name in candidate_features(settings, table) if name != timestamp]
        features = default_features(table, candidates)
    key = primary_key(settings, table)
    return replace(data, settings=_resolved(settings, table, features), key=key)


def _from_edges(data: EdgeData) -> NodeData:
    """Make each edge a row with two foreign keys. Its weight and its relation become features."""
    edges, table = data.settings, data.table
    endpoints = [column.name for column in endpoint_columns(table, edges, NO_IDS)]
    links = dict(zip(endpoints, edges.types, strict=True))
    kinds = ({edges.relation: "category"} if edges.relation else {}) | edges.kinds
    settings = _as_node_table(edges, type=edges.name, links=links, kinds=kinds, header=table.header)
    features = [*edges.features, *filter(None, [edges.weight, edges.relation])]
    symmetric = edges.source_type == edges.target_type and not edges.directed
    return NodeData(
        _resolved(settings, table, features), table, origin="edges", symmetric=symmetric
    )


def _as_node_table(settings: EdgeTable | TargetTable, **changes: Any) -> NodeTable:
    return NodeTable(**settings.model_dump(include=set(NodeTable.model_fields)) | changes)


def _resolved(settings: NodeTable, table: Table, features: list[str]) -> NodeTable:
    """Respell each column name as the table does, and remove the outcomes from the features."""
    outcomes = list(dict.fromkeys(map(table.find, settings.outcomes)))
    time = settings.time
    if isinstance(time, dict):
        time = {"from": table.find(time["from"])}
    resolved = {
        "links": {table.find(column): target for column, target in settings.links.items()},
        "features": [n for n in dict.fromkeys(map(table.find, features)) if n not in outcomes],
        "outcomes": outcomes,
        "time": table.find(time) if isinstance(time, str) else time,
    }
    return settings.model_copy(update=resolved)
