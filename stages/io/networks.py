"""Readers for graph file formats: GraphML, GEXF, Matrix Market and SIF."""

import io
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from ..errors import GraphmillError
from .delimited import TextFile
from .table import Table
from .typed import table_from_columns

XML_FORMATS = (".graphml", ".gexf")
MATRIX_MARKET = b"%%matrixmarket"


def node_columns(graph: Any, id_column: str = "id") -> dict[str, list[Any]]:
    """Return the ids and the attributes of a networkx graph's nodes, as columns."""
    attributes = _attribute_columns(list(graph.nodes.values()), graph, "node")
    return attributes | {id_column: list(map(str, graph))}


def edge_columns(graph: Any) -> dict[str, list[Any]]:
    """Return the `source`, the `target` and the attributes of a networkx graph's edges."""
    sources, targets, attributes = [], [], []
    # A list of the edges' tuples would take two passes, and keep the garbage collector busy.
    for source, target, values in graph.edges(data=True):
        sources.append(str(source))
        targets.append(str(target))
        attributes.append(values)
    return _attribute_columns(attributes, graph, "edge") | {"source": sources, "target": targets}


def read_xml(path: str, content: bytes, suffix: str, is_edge_table: bool) -> Table:
    """Read the edge table or the node table of a GraphML or GEXF file. Rows count from 1."""
    import networkx  # It is slow to import, and few files need it.

    read = networkx.read_gexf if suffix == ".gexf" else networkx.read_graphml
    try:
        graph = read(io.BytesIO(content))
    except (networkx.NetworkXError, ParseError, ValueError, KeyError, TypeError) as error:
        raise GraphmillError(f"{path} cannot be read as a {suffix} file: {error}") from error
    columns = edge_columns(graph) if is_edge_table else node_columns(graph)
    return replace(table_from_columns(path, columns, first_row=1), directed=graph.is_directed())


def read_matrix_market(path: str, content: bytes) -> Table:
    """Read each non-zero (u, v) as an edge from u to v. Ids count from 1, as in the file."""
    from scipy.io import mminfo, mmread  # scipy is slow to import, and few files need it.
    from scipy.sparse import coo_array

    try:
        height, width, _, _, field, _ = mminfo(io.BytesIO(content))
        matrix = coo_array(mmread(io.BytesIO(content)))
    except (ValueError, OverflowError) as error:
        raise GraphmillError(f"{path} cannot be read as Matrix Market: {error}") from error
    columns = {"source": matrix.row + 1, "target": matrix.col + 1}
    if field not in ("pattern", "complex"):
        columns["weight"] = matrix.data
    table = table_from_columns(path, columns, first_row=1)
    directed = height != width or bool((matrix != matrix.T).nnz)
    return replace(table, directed=directed, bipartite=height != width)


def read_sif(file: TextFile) -> Table:
    """Read lines of a source, an interaction type and any targets into the columns 1, 2 and 3."""
    delimiter = "\t" if b"\t" in file.utf8 else None
    edges = []
    rows = []
    for number, line in enumerate(file.utf8.decode().splitlines(), 1):
        cells = line.strip().split(delimiter)
        if len(cells) == 2:
            raise GraphmillError(
                f"{file.settings.path}, row {number}: it has 2 cells. It needs a source, an "
                "interaction type and a target."
            )
        edges += [(cells[0], cells[1], target) for target in cells[2:]]
        rows += [number] * len(cells[2:])
    columns = {str(column + 1): [edge[column] for edge in edges] for column in range(3)}
    table = table_from_columns(file.settings.path, columns)
    return replace(table, rows=np.array(rows, np.int64), header=False, encoding=file.encoding)


def _attribute_columns(items: list[dict[Any, Any]], graph: Any, level: str) -> dict[str, list[Any]]:
    defaults = graph.graph.get(f"{level}_default", {})
    names = dict.fromkeys([*(name for item in items for name in item), *defaults])
    return {str(name): [item.get(name, defaults.get(name)) for item in items] for name in names}
