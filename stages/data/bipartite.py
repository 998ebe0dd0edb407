"""Detecting a bipartite edge table, in which ids of two node types may collide."""

import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..io.ends import endpoint_names
from ..io.table import Column, Table, full_match, quoted
from ..io.vocabulary import ENTITY, ID_WORD, ROLE, names_matching, word_stems
from ..settings.tables import EdgeTable

# Words with a common prefix of this length, such as employer and employee, name one type.
STEM_LENGTH = 4
INTEGER = r"\d+(\.0+)?"


def check_one_type(settings: EdgeTable, table: Table, ids: pa.Array, id_name: str | None) -> None:
    """Refuse to merge user 1 and film 1 into one node. `id_name` is the node table's id column."""
    if settings.same_type or settings.types != ("node", "node"):
        return
    source, target = (table[name] for name in endpoint_names(table, settings, ids))
    if table.bipartite:
        evidence = "The file says that its graph is bipartite"
    elif _names_suggest_two_types(source, target, id_name):
        evidence = f"The columns {source.name!r} and {target.name!r} seem to hold two kinds of node"
    else:
        return
    shared = _shared_ids(source, target)
    # A name in both columns is one node, but a number need not be.
    if len(shared) and (table.bipartite or full_match(shared, INTEGER).all()):
        raise GraphmillError(
            f"{table.file}: {evidence}, but both have the id {quoted(shared[0].as_py())}. If these "
            "are different nodes, name the two kinds in a study, as in `source_type: user` and "
            "`target_type: item`. If they are the same node, set `same_type: true`."
        )


def is_bipartite(table: Table, source: Column, target: Column) -> bool:
    """Check that the columns share no id, or only integers under names of two node types."""
    shared = _shared_ids(source, target)
    if table.bipartite or not len(shared):
        return True
    return _names_suggest_two_types(source, target, None) and bool(
        full_match(shared, INTEGER).all()
    )


def _shared_ids(source: Column, target: Column) -> pa.Array:
    return source.distinct.filter(compute.is_in(source.distinct, target.distinct))


def _names_suggest_two_types(source: Column, target: Column, id_name: str | None) -> bool:
    first, second = (
        {word for word in word_stems(column.name) if not names_matching(ID_WORD, [word])}
        for column in (source, target)
    )
    words = first | second
    if not (first and second) or names_matching(ROLE, words):
        return False
    if any(one[:STEM_LENGTH] == other[:STEM_LENGTH] for one in first for other in second):
        return False
    # A node table with every id suggests one type, unless it describes just one of the columns.
    return id_name is None or bool(words & word_stems(id_name) or names_matching(ENTITY, words))
