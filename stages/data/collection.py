"""Splitting a disjoint union of graphs into a collection, by the node table's graph ids."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError
from ..graph.build import build_nodes, make_collection
from ..graph.encoding import Encoding
from ..graph.record import Graph, Nodes
from ..io.ids import index_of, require_ids, sorted_unique
from ..io.table import Table, quoted
from ..settings.tables import LabelledTable, NodeTable
from .dataset import Dataset
from .labels import labelled_rows
from .numbering import Numbering

log = logging.getLogger(__name__)


def as_collection(graph: Graph, dataset: Dataset, numbering: Numbering) -> Graph:
    """Return the graph as a collection if its node tables name each node's graph."""
    if not (dataset.nodes and dataset.nodes[0].settings.graph):
        return graph
    node_ids, rows = numbering.nodes[dataset.nodes[0].type]
    if (rows < 0).any():
        raise GraphmillError(
            f"The node {quoted(node_ids[rows.argmin()].as_py())} is in no node table, so it has no "
            "graph id. Add a row for it."
        )
    columns = [require_ids(data.table[str(data.settings.graph)]).cells for data in dataset.nodes]
    graph_of_node = pa.concat_arrays(columns).take(rows)
    ids = sorted_unique(graph_of_node)
    if dataset.schema.graphs and dataset.graphs is not None:
        graphs = _labelled_graphs(dataset.schema.graphs, dataset.graphs, ids)
    else:
        graphs = build_nodes(np.empty((len(ids), 0)), ids=ids)
    return make_collection(graph, graphs, index_of(graph_of_node, ids))


def with_graph_column(graph: Graph, predicts_graphs: bool) -> Graph:
    """Record in a model's graph whether new node tables need a column of graph ids.

    They do if the model predicts for graphs, or if node ids are unique only within a graph.
    """
    if graph.collection is None:
        return graph
    ((name, nodes),) = graph.node_types.items()
    (edge_table,) = (relation.encoding.table for relation in graph.relations.values())
    table = nodes.encoding.table or NodeTable(path="")
    is_needed = predicts_graphs or (edge_table and edge_table.graph)
    table = table.model_copy(update={"graph": (table.graph or "graph") if is_needed else None})
    nodes = replace(nodes, encoding=replace(nodes.encoding, table=table))
    return replace(graph, node_types={name: nodes})


def _labelled_graphs(settings: LabelledTable, table: Table, ids: pa.Array) -> Nodes:
    """Read the labels of the graphs with these ids. A graph that the table lacks has none."""
    listed = require_ids(table[settings.id])
    codes = listed.factorised.codes
    is_repeat = np.unique(codes, return_index=True)[1][codes] != np.arange(len(table))
    listed.forbid(is_repeat, "is listed twice. Give each graph one row.")
    is_unknown = index_of(listed.cells, ids) < 0
    listed.forbid(
        is_unknown, "matches no graph id in the node table. Correct it, or remove the row."
    )
    rows = index_of(ids, listed.cells)
    if unlisted := ids.filter(rows < 0).to_pylist():
        log.warning(
            "%s has no row for %d of the graphs, such as %s. They get predictions, but are not "
            "used for training or evaluation.",
            *(settings.path, len(unlisted), quoted(unlisted[0])),
        )
    encoding = Encoding(NodeTable(path="", separator=settings.separator))
    return replace(labelled_rows(table.take(rows), settings, ids), encoding=encoding)
