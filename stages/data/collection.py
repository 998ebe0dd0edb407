"""Tables that hold a collection of graphs."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..graph.build import build_nodes
from ..graph.collection import collected
from ..graph.record import Encoding, Graph, Nodes
from ..io.ends import named_ends
from ..io.files import read_table
from ..io.ids import NO_IDS, as_integers, distinct, places
from ..io.table import Table, quoted, text
from ..settings.tables import LabelledTable
from .dataset import EdgeSource, NodeSource
from .edge_columns import filled
from .labels import label_columns, labelled_rows
from .links import Linked

# Between a graph's id and that of a node within it.
SEPARATOR = ": "

log = logging.getLogger(__name__)


def within_graphs(
    nodes: Sequence[NodeSource], edges: Sequence[EdgeSource]
) -> tuple[Sequence[NodeSource], Sequence[EdgeSource]]:
    """The tables, with the graph's id in front of each node's id if both name each row's graph."""
    if not (nodes and edges and nodes[0].settings.graph and edges[0].settings.graph):
        return nodes, edges
    qualified_nodes = [
        NodeSource(file, _qualified(table, file.graph or "", [file.id]), matrix)
        for file, table, matrix in nodes
    ]
    qualified_edges = [
        EdgeSource(file, _qualified(table, file.graph or "", named_ends(table, file, NO_IDS)))
        for file, table in edges
    ]
    return qualified_nodes, qualified_edges


def as_collection(
    graph: Graph, nodes: Sequence[NodeSource], linked: Linked, labels: LabelledTable | None = None
) -> Graph:
    """The graph, divided into many if its node tables name each node's graph."""
    if not (nodes and nodes[0].settings.graph):
        return graph
    rows = linked.nodes[nodes[0].settings.type].rows
    if (rows < 0).any():
        raise GraphmillError("A node that only the edges name would be in no graph. List it.")
    columns = [filled(table[file.graph or ""]).cells for file, table, _ in nodes]
    cells = pa.concat_arrays(columns).take(rows)
    ids = distinct(cells)
    return collected(graph, _graphs(labels, ids), places(cells, ids))


def with_graph_column(graph: Graph, per_graph: bool) -> Graph:
    """The graph as a model keeps it: new node tables name each node's graph only if they have to.

    They do for a prediction `per_graph`, and where ids are distinct only within a graph.
    """
    if graph.collection is None:
        return graph
    ((name, nodes),) = graph.node_types.items()
    (relation,) = graph.relations.values()
    needed = per_graph or relation.encoding.settings.get("graph")
    column = (nodes.encoding.settings.get("graph") or "graph") if needed else None
    encoding = replace(nodes.encoding, settings=nodes.encoding.settings | {"graph": column})
    return replace(graph, node_types={name: replace(nodes, encoding=encoding)})


def _qualified(table: Table, graph: str, names: list[str]) -> Table:
    content = table.content
    graphs = as_integers(filled(table[graph]).cells)
    for column in (filled(table[name]) for name in names):
        ids = compute.binary_join_element_wise(graphs, as_integers(column.cells), text(SEPARATOR))
        content = content.set_column(table.names.index(column.name), column.name, ids)
    return replace(table, content=content)


def _graphs(file: LabelledTable | None, ids: pa.Array) -> Nodes:
    """The graphs with those ids. One that the table lacks has no label."""
    if file is None:
        return build_nodes(np.empty((len(ids), 0)), ids=ids)
    table = read_table(file, [file.id, *label_columns(file)])
    listed = filled(table[file.id])
    firsts = compute.index_in(listed.cells, listed.cells).to_numpy()
    listed.forbid(firsts != np.arange(len(table)), "is listed twice. Give each graph one row.")
    strangers = places(listed.cells, ids) < 0
    listed.forbid(strangers, "is the graph of no node. Correct it, or remove the row.")
    rows = places(ids, listed.cells)
    if unlisted := ids.filter(rows < 0).to_pylist():
        log.warning(
            "%s has no row for %d of the graphs, such as %s. They are only predicted for.",
            *(file.path, len(unlisted), quoted(unlisted[0])),
        )
    encoding = Encoding({"separator": file.separator})
    return replace(labelled_rows(table.take(rows), file), ids=ids, encoding=encoding)
