"""An edge table whose column names each row's relation, as a table for each relation."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError
from ..io.ends import named_ends
from ..io.table import Column
from .dataset import EdgeSource

# Each relation has an index of all nodes, and weights of its own in a network.
MOST_RELATIONS = 500


def by_relation(source: EdgeSource, ids: pa.Array) -> list[EdgeSource]:
    """In the order of the relations' names. `ids` help to find the two ends."""
    settings, table = source
    if not settings.relation:
        return [source]
    column = table[settings.relation]
    column.forbid(
        column.empty, "is empty, and must name a relation. Fill it in, or remove the row."
    )
    names = relation_names(column)
    if len(names) > MOST_RELATIONS:
        raise GraphmillError(
            f"{column.title} names {len(names):,} relations, and the limit is {MOST_RELATIONS}. "
            "Merge the rare ones, or list the column under `features`."
        )
    # The ends are found once, because a few rows of one relation may not show them.
    ends = dict(zip(("source", "target"), named_ends(table, settings, ids), strict=True))
    return [
        EdgeSource(
            settings.model_copy(update=ends | {"type": name}),
            table.take(np.flatnonzero(column.holds(name))),
        )
        for name in names
    ]


def relation_names(column: Column) -> list[str]:
    return sorted(column.cells.unique().to_pylist())


def require_distinct(sources: Sequence[EdgeSource]) -> None:
    files: dict[str, str] = {}
    for settings, table in sources:
        if settings.name in files:
            raise GraphmillError(
                f"{files[settings.name]} and {table.file} both have the relation "
                f"{settings.name!r}. Rename one, or put their rows in one table."
            )
        files[settings.name] = table.file
