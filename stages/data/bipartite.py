"""Noticing an edge table that joins two kinds of node whose ids collide."""

import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..io.ends import named_ends
from ..io.table import Column, Table, matching, quoted
from ..io.vocabulary import ENTITY, ID_WORD, ROLE, called, words_in
from ..settings.tables import EdgeTable

# Words that begin with so many equal letters name the same thing, as employer and employee do.
STEM = 4


def check_one_type(file: EdgeTable, table: Table, ids: pa.Array, id_name: str | None) -> None:
    """Ask before user 1 and film 1 become one node. `id_name` is the node table's column of ids."""
    if file.same_type or not file.source_type == file.target_type == "node":
        return
    source, target = (table[name] for name in named_ends(table, file, ids))
    if table.bipartite:
        evidence = "The file says that its graph is bipartite"
    elif _named_as_two_kinds(source, target, id_name):
        evidence = f"The columns {source.name!r} and {target.name!r} seem to hold two kinds of node"
    else:
        return
    sources = source.cells.unique()
    shared = sources.filter(compute.is_in(sources, target.cells))
    # A name on both sides is one thing. A number need not be.
    if len(shared) and (table.bipartite or matching(shared, r"\d+(\.0+)?").all()):
        raise GraphmillError(
            f"{table.file}: {evidence}, but both have the id {quoted(shared[0].as_py())}. If these "
            "are different nodes, name the two kinds in a study, as in `source_type: user` and "
            "`target_type: item`. If they are the same node, set `same_type: true` (--same-type)."
        )


def has_two_kinds(table: Table, source: Column, target: Column) -> bool:
    """Whether no id is at both ends, or only such numbers as `check_one_type` would ask about."""
    sources = source.cells.unique()
    shared = sources.filter(compute.is_in(sources, target.cells))
    are_numbers = bool(matching(shared, r"\d+(\.0+)?").all())
    return (
        table.bipartite
        or not len(shared)
        or (are_numbers and _named_as_two_kinds(source, target, None))
    )


def _named_as_two_kinds(source: Column, target: Column, id_name: str | None) -> bool:
    first, second = (
        {word for word in words_in(column.name) if not called(ID_WORD, [word])}
        for column in (source, target)
    )
    words = first | second
    if not (first and second) or called(ROLE, words):
        return False
    if any(one[:STEM] == other[:STEM] for one in first for other in second):
        return False
    # A node table that has every id speaks for one kind, unless it is the table of just one end.
    return id_name is None or bool(words & words_in(id_name) or called(ENTITY, words))
