"""Requests with empty tables. An empty table means no new rows, and none at all an empty answer."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..data.new_tables import NewTables
from ..errors import GraphmillError
from ..graph.record import Graph
from ..io.sources import InMemory, InMemoryMatrix, read_table
from ..io.vocabulary import normalise_name
from ..settings.files import TableFile

# A larger file is not opened to check for rows. An empty Parquet file has only its schema.
MAX_EMPTY_BYTES = 2**16


def key_names(graph: Graph, new: NewTables) -> set[str]:
    """Return the normalised names of the columns that may hold ids."""
    names = {"id", "source", "target", new.options.id, new.options.source, new.options.target}
    node_types = [
        *graph.node_types.values(),
        *([graph.collection.graphs] if graph.collection else []),
    ]
    for table in filter(None, (nodes.encoding.table for nodes in node_types)):
        names |= {table.id, getattr(table, "graph", None), *getattr(table, "links", ())}
    for relation in graph.relations.values():
        names |= {*(relation.encoding.endpoints or ())}
    return {normalise_name(str(name)) for name in names if name is not None}


def without_empty_tables(new: NewTables, graph: Graph) -> NewTables:
    """Drop the tables without rows, and mark a request that has nothing left to predict for."""

    def is_empty(path: str) -> bool:
        match new.sources.get(path):
            case InMemory(table):
                return not len(table)
            case InMemoryMatrix(matrix):
                return not matrix.shape[0]
        # Errors are left to the reader, which knows the file's settings.
        with suppress(GraphmillError, OSError):
            if Path(path).is_file() and Path(path).stat().st_size <= MAX_EMPTY_BYTES:
                table = read_table(TableFile(path=path))
                # A single line without a known column name is an edge, and not a header.
                has_header = not key_names(graph, new).isdisjoint(map(normalise_name, table.names))
                return has_header and not len(table)
        return False

    if not (empty := set(filter(is_empty, new.paths))):
        return new
    return replace(
        new,
        nodes=[table for table in new.nodes if table.path not in empty],
        edges=[table for table in new.edges if table.path not in empty],
        pairs=None if new.pairs in empty else new.pairs,
        matrices=[path for path in new.matrices if not (path in new.sources and is_empty(path))],
        is_empty=new.pairs in empty or empty.issuperset(new.paths),
    )
