"""The `links` of node tables: which keys are empty, and the links as edge tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..io.ids import as_integers
from ..io.layout import plain
from ..io.table import TEXT, flags, text
from ..settings.tables import EdgeTable
from .dataset import EdgeSource, NodeSource
from .features import has_no_key
from .labels import GAPS

EMPTY_KEYS = pa.array(["", *GAPS], TEXT)


def is_empty_key(cells: pa.Array) -> np.ndarray:
    """(n,) bool: the cells that are empty, or spell a gap as SQL and R do."""
    return flags(compute.is_in(cells, EMPTY_KEYS))


def link_name(node_type: str, column: str) -> str:
    return f"{node_type}.{column}"


def link_sources(nodes: Sequence[NodeSource]) -> list[EdgeSource]:
    """An edge table for each link, with a row for each key that is not empty."""
    sources = []
    for settings, table, _ in nodes:
        ids = table[settings.id]
        for column, target in settings.links.items():
            keys = table[column]
            # A table's own id may be its link too, so the two ends get names of their own.
            ends = pa.table({f"row's {ids.name}": ids.values, keys.name: keys.values})
            edges = EdgeTable(
                path=settings.path,
                type=link_name(settings.type, column),
                source_type=settings.type,
                target_type=target,
                source=ends.column_names[0],
                target=keys.name,
                unknown_nodes=settings.unknown_nodes,
            )
            filled = np.flatnonzero(~is_empty_key(keys.cells))
            sources.append(EdgeSource(edges, replace(table, content=ends).take(filled)))
    return sources


def with_ids(source: NodeSource) -> NodeSource:
    """A table without ids gets some: a row's cells, and how many equal rows came before it."""
    settings, table, _ = source
    if not has_no_key(settings, table):
        return source
    columns = (table[name] for name in sorted(table.named, key=plain))
    cells = [as_integers(column.cells) for column in columns if not column.is_nested]
    seen = Counter[str]()
    ids = []
    for row in compute.binary_join_element_wise(*cells, text("|")).to_pylist():
        seen[row] += 1
        ids.append(f"{row}|{seen[row]}")
    content = table.content.append_column(settings.id, pa.array(ids, TEXT))
    return source._replace(table=replace(table, content=content))
