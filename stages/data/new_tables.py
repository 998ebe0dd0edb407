"""Reading new rows of a database's tables as a model's own were read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ..errors import GraphmillError
from ..graph.database import Database
from ..io.ends import read_edges
from ..io.files import read_table
from ..io.stray_rows import without_node_totals
from ..io.table import Table
from ..settings.tables import EdgeTable, NodeTable, TableFile
from .dataset import settings_like
from .edge_columns import end_columns
from .listings import Listing
from .reuse import for_edges, lacking_columns, require_columns


def read_new_rows(database: Database, name: str, path: str, flags: Mapping[str, Any]) -> Listing:
    """A file of the table `name`. It needs no label and no outcome, and an example no time.

    A key that matches nothing becomes a row without features, unless the flags say otherwise.
    """
    nodes = database.node_types[name]
    stored = nodes.encoding.settings
    if not stored:
        raise GraphmillError(f"The model has read no table of {name}, so it takes none.")
    flags = {"unknown_nodes": "add", **flags}
    is_edges = stored["origin"] == "edges"
    settings = settings_like(NodeTable, stored, for_edges(flags) if is_edges else flags, path=path)
    if is_edges:
        table = _read_edges(database, settings, flags)
    else:
        table = read_table(settings, [settings.id, *settings.links, *(settings.features or [])])
    if not len(table):
        raise GraphmillError(f"{path} has no rows below its header.")
    key = stored["key"] and table.find(settings.id)
    if key:
        table = without_node_totals(table, key, [])

    is_example = nodes is database.examples
    needed = list(settings.links)
    if isinstance(settings.time, str) and not is_example:
        needed.append(settings.time)
    if not (is_example and is_edges):
        needed += [column for column in nodes.encoding.columns if column not in nodes.outcomes]
    require_columns(table, needed)
    return Listing(settings, table, stored["origin"], key, nodes.symmetric)


def _read_edges(database: Database, settings: NodeTable, flags: Mapping[str, Any]) -> Table:
    """The table, with its two ends under the names that they had in training."""
    reading = settings.model_dump(include=set(TableFile.model_fields))
    file = settings_like(EdgeTable, reading, for_edges(flags), weight=None)
    types = dict.fromkeys(settings.links.values())
    ids = pa.concat_arrays([database.node_types[name].ids for name in types])
    table = read_edges(file, ids)
    if not file.source and not lacking_columns(table, settings.links):
        return table
    ends = end_columns(table, file, ids if len(types) == 1 else ids[:0])
    names = {column.name: trained for column, trained in zip(ends, settings.links, strict=True)}
    others = [name for name in table.names if name in names or name not in settings.links]
    return replace(table, content=table.content.select(others).rename_columns(names))
