"""Converting a user's tables to node tables with ids, and one edge table for each relation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..io.ends import endpoint_names
from ..io.ids import NO_IDS, as_integers, require_ids
from ..io.layout import normalise_name
from ..io.table import TEXT, Table, text
from ..settings.tables import EdgeTable
from .keys import is_null_key
from .tables import EdgeData, NodeData, primary_key

# Each relation costs an index over all nodes, and weights of its own in a network.
MAX_RELATIONS = 500
# In a collection, this joins a graph's id and the id of a node within that graph.
GRAPH_ID_SEPARATOR = ": "


def as_static_tables(
    nodes: Sequence[NodeData], edges: Sequence[EdgeData]
) -> tuple[list[NodeData], list[EdgeData]]:
    nodes = list(map(_with_ids, nodes))
    edges = [*edges, *(edge for data in nodes for edge in _foreign_key_edges(data))]
    if nodes and edges and nodes[0].settings.graph and edges[0].settings.graph:
        nodes = [
            replace(n, table=_prefixed(n.table, n.settings.graph, [n.settings.id])) for n in nodes
        ]
        edges = [
            replace(e, table=_prefixed(e.table, e.settings.graph, _endpoints(e, NO_IDS)))
            for e in edges
        ]
    node_ids = pa.concat_arrays([NO_IDS, *(n.table[n.settings.id].cells for n in nodes)])
    return nodes, [part for data in edges for part in _split_by_relation(data, node_ids)]


def foreign_key_relation(node_type: str, column: str) -> str:
    """Return the name of the relation that a foreign key becomes."""
    return f"{node_type}.{column}"


def _endpoints(data: EdgeData, node_ids: pa.Array) -> list[str]:
    return endpoint_names(data.table, data.settings, node_ids)


def _with_ids(data: NodeData) -> NodeData:
    """Give a table without a primary key one: each row's cells, and its count of duplicates."""
    table = data.table
    if primary_key(data.settings, table):
        return data
    columns = (table[name] for name in sorted(table.named, key=normalise_name))
    cells = [as_integers(column.cells) for column in columns if not column.is_nested]
    occurrences = Counter[str]()
    ids = []
    for row in compute.binary_join_element_wise(*cells, text("|")).to_pylist():
        occurrences[row] += 1
        ids.append(f"{row}|{occurrences[row]}")
    return replace(data, table=table.with_columns({data.settings.id: pa.array(ids, TEXT)}))


def _foreign_key_edges(data: NodeData) -> list[EdgeData]:
    """Make an edge table of each foreign key, with a row for each key that is not null."""
    ids = data.table[data.settings.id]
    edges = []
    for column, target in data.settings.links.items():
        keys = data.table[column]
        # The primary key may be a foreign key too, so the source column needs another name.
        endpoints = pa.table({f"row's {ids.name}": ids.values, keys.name: keys.values})
        settings = EdgeTable(
            path=data.settings.path,
            type=foreign_key_relation(data.type, column),
            source_type=data.type,
            target_type=target,
            source=endpoints.column_names[0],
            target=keys.name,
            unknown_nodes=data.settings.unknown_nodes,
        )
        rows = np.flatnonzero(~is_null_key(keys.cells))
        edges.append(EdgeData(settings, replace(data.table, content=endpoints).take(rows)))
    return edges


def _prefixed(table: Table, graph_column: str | None, id_columns: list[str]) -> Table:
    """Prefix node ids with their graph's id, for a collection in which ids repeat across graphs."""
    graphs = as_integers(require_ids(table[str(graph_column)]).cells)
    separator = text(GRAPH_ID_SEPARATOR)
    prefixed = {
        column.name: compute.binary_join_element_wise(graphs, as_integers(column.cells), separator)
        for column in (require_ids(table[name]) for name in id_columns)
    }
    return table.with_columns(prefixed)


def _split_by_relation(data: EdgeData, node_ids: pa.Array) -> list[EdgeData]:
    """Split an edge table by its `relation` column, in alphabetical order."""
    if not data.settings.relation:
        return [data]
    column = data.table[data.settings.relation]
    names = sorted(column.distinct.to_pylist())
    column.forbid(
        column.empty, "is empty, and must name a relation. Fill it in, or remove the row."
    )
    if len(names) > MAX_RELATIONS:
        raise GraphmillError(
            f"{column.title} names {len(names):,} relations, and the limit is {MAX_RELATIONS}. "
            "Merge the rare ones, or list the column under `features`."
        )
    # The endpoints are inferred once, because the few rows of one relation may not reveal them.
    endpoints = dict(zip(("source", "target"), _endpoints(data, node_ids), strict=True))
    return [
        EdgeData(
            data.settings.model_copy(update=endpoints | {"type": name}),
            data.table.take(np.flatnonzero(column.holds(name))),
        )
        for name in names
    ]
