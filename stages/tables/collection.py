"""Tables that hold a collection of graphs."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.graph.build import build_nodes
from graphmill.graph.record import Nodes
from graphmill.settings.tables import EdgeTable, LabelledTable
from graphmill.tables.edge_columns import filled
from graphmill.tables.ends import named_ends
from graphmill.tables.files import read_table
from graphmill.tables.labels import label_columns, labelled_rows
from graphmill.tables.links import NO_IDS, in_order
from graphmill.tables.table import Table, quoted, text

# Between a graph's id and that of a node within it.
SEPARATOR = ": "

log = logging.getLogger(__name__)


def qualified(table: Table, graph: str, *columns: str) -> Table:
    """The table with the graph's id in front of each id in those columns."""
    content, graphs = table.content, filled(table[graph]).cells
    for column in (filled(table[name]) for name in columns):
        ids = compute.binary_join_element_wise(graphs, column.cells, text(SEPARATOR))
        content = content.set_column(table.names.index(column.name), column.name, ids)
    return replace(table, content=content)


def qualified_edges(file: EdgeTable, table: Table) -> Table:
    return qualified(table, file.graph, *named_ends(table, file, NO_IDS)) if file.graph else table


def graph_index_of(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """From each node's graph id: the distinct ones in order, and each node's place among them."""
    ids = in_order(cells.unique(), 0)[0].ids
    return ids, compute.index_in(cells, ids).to_numpy()


def read_graphs(file: LabelledTable | None, ids: pa.Array) -> Nodes:
    """The graphs with those ids. One that the table lacks has no label."""
    if file is None:
        return build_nodes(np.empty((len(ids), 0)), ids=ids)
    table = read_table(file, [file.id, *label_columns(file)])
    listed = filled(table[file.id])
    firsts = compute.index_in(listed.cells, listed.cells).to_numpy()
    listed.forbid(firsts != np.arange(len(table)), "is listed twice. Give each graph one row.")
    strangers = compute.index_in(listed.cells, ids).fill_null(-1).to_numpy() < 0
    listed.forbid(strangers, "is the graph of no node. Correct it, or remove the row.")
    rows = compute.index_in(ids, listed.cells).fill_null(-1).to_numpy()
    if unlisted := ids.filter(rows < 0).to_pylist():
        log.warning(
            "%s has no row for %d of the graphs, such as %s. They are only predicted for.",
            *(file.path, len(unlisted), quoted(unlisted[0])),
        )
    encoding = {"nodes": {"separator": file.separator}}
    return replace(labelled_rows(table.take(rows), file), ids=ids, encoding=encoding)
