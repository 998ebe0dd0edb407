"""Inferring an edge table's endpoints, weight, timestamp, relation, direction and node types."""

import re

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..data.edge_columns import edge_weights
from ..data.keys import check_one_type, entity_words, is_bipartite
from ..errors import GraphmillError
from ..graph.pairs import hash_keys
from ..io.edge_tables import endpoint_columns, endpoint_names, infer_endpoints
from ..io.ids import as_integers, lookup
from ..io.numbers import holds_only_numbers, parse_numbers
from ..io.table import Column, Table
from ..io.vocabulary import (
    COUNT,
    ENTITY,
    RATING,
    RELATION,
    SOURCE,
    TARGET,
    USER,
    WEIGHT,
    names_matching,
    normalise_name,
    word_stems,
)
from ..settings.tables import EdgeTable
from .keys import is_key_name
from .options import NONE, InitOptions, TaskInputs
from .timestamps import TIME_STEP_NAME, date_columns

# A table is mirrored if this fraction of its pairs has the same total weight in both directions.
MIRRORED_FRACTION = 0.9
MIRROR_SAMPLE_ROWS = 200_000
# A column with more distinct values is the relation only if the user says so.
MAX_INFERRED_RELATIONS = 100
# A graph is directed if its degrees are this many standard deviations from a random orientation's.
DIRECTION_Z_SCORE = 6
# A rating counts as liked from this fraction of the highest: 4 of 5 stars, or 8 of 10.
LIKED_FRACTION = 0.75


def infer_structure(
    settings: EdgeTable,
    table: Table,
    node_ids: pa.Array,
    id_name: str | None,
    directed: bool | None,
) -> EdgeTable:
    """Complete the settings of edges within one node type. `id_name` is the nodes' id column."""
    settings = with_endpoints_and_weight(settings, table, node_ids)
    is_directed = table.directed if directed is None else directed
    settings = settings.model_copy(update={"directed": is_directed})
    check_one_type(settings, table, node_ids, id_name)
    source, target = endpoint_columns(table, settings, node_ids)
    weight = table[settings.weight] if settings.weight else None
    if not is_directed and _is_mirrored(source, target, weight):
        return settings
    if directed is None and not is_directed:
        sources, targets = lookup(source, node_ids), lookup(target, node_ids)
        known = (sources >= 0) & (targets >= 0)
        is_directed = has_direction(sources[known], targets[known], len(node_ids))
    return settings.model_copy(
        update={"repeats": settings.repeats or "sum", "directed": is_directed}
    )


def infer_interactions(
    settings: EdgeTable, table: Table, node_ids: pa.Array, task: TaskInputs, options: InitOptions
) -> EdgeTable:
    """Complete the settings of edges that are themselves predicted, within or between types."""
    table.require_rows()
    explicit = (settings.source, settings.target, settings.weight, settings.label)
    reserved = [table.find(name) for name in explicit if name]
    time = options.time[-1] if options.time else _timestamp_column(table, reserved)
    time = table.find(time) if time and time != NONE else None
    if task.forecast and not time:
        raise GraphmillError(f"{table.file}: a forecast needs a timestamp. Name it with `time`.")
    label = settings.label and table.find(settings.label)
    pattern = f"{WEIGHT}|{RATING}|{COUNT}" if task.bipartite else WEIGHT
    candidates = names_matching(pattern, table.named)
    amounts = (name for name in candidates if name != label and _is_mostly_numeric(table[name]))
    weight = table.find(settings.weight) if settings.weight else next(amounts, None)
    if settings.source and settings.target:
        source, target = table[settings.source], table[settings.target]
    else:
        others = [name for name in table.named if name not in (time, weight, label)]
        source, target = (table[name] for name in _user_and_item(table, node_ids, others))
    columns = {"source": source.name, "target": target.name, "time": time, "weight": weight}
    settings = settings.model_copy(update=columns | {"label": label})
    if task.bipartite or (not settings.same_type and is_bipartite(table, source, target)):
        types = dict(zip(("source_type", "target_type"), _type_names(source, target), strict=True))
        return settings.model_copy(update=types | {"repeats": settings.repeats or "sum"})
    ids = pa.concat_arrays([source.distinct, target.distinct]).unique()
    settings = infer_structure(settings, table, ids, None, options.directed)
    return settings.model_copy(update={"weight": weight})


def liked_threshold(table: Table, settings: EdgeTable) -> float | None:
    """Return the lowest rating that counts as liked, if the weight column holds ratings."""
    if not (settings.weight and names_matching(RATING, [settings.weight])):
        return None
    ratings = np.unique(edge_weights(table[settings.weight]))
    if len(ratings) < 2:
        return None
    return float(f"{ratings[ratings >= LIKED_FRACTION * ratings[-1]][0]:g}")


def has_direction(sources: np.ndarray, targets: np.ndarray, node_count: int) -> bool:
    """Test whether edges that are each listed once have a meaningful direction.

    Programs write an undirected edge either from the earlier node in some order, which leaves no
    cycle, or in a random orientation, in which each node is the source of about half its edges.
    """
    no_loop = sources != targets
    ones = (np.ones(no_loop.sum(), bool), (sources[no_loop], targets[no_loop]))
    adjacency = sparse.csr_array(ones, shape=(node_count, node_count))
    out_degrees = np.diff(adjacency.indptr)
    in_degrees = np.bincount(adjacency.indices, minlength=node_count)
    connected = out_degrees + in_degrees > 0
    degrees = (out_degrees + in_degrees)[connected]
    # Under a random orientation, each term has the mean 1 and the variance 2 (1 − 1 / degree).
    excess = ((out_degrees - in_degrees)[connected].astype(float) ** 2 / degrees - 1).sum()
    if abs(excess) <= DIRECTION_Z_SCORE * np.sqrt((2 * (1 - 1 / degrees)).sum()):
        return False
    from scipy.sparse.csgraph import connected_components  # slow to import

    return bool(connected_components(adjacency, connection="strong")[0] < node_count)


def with_endpoints_and_weight(settings: EdgeTable, table: Table, node_ids: pa.Array) -> EdgeTable:
    """Fill in the source, target and weight columns."""
    source, target = map(table.find, endpoint_names(table, settings, node_ids))
    others = [name for name in table.named if name not in (source, target, settings.label)]
    weights = [table.find(settings.weight)] if settings.weight else names_matching(WEIGHT, others)
    columns = {"source": source, "target": target, "weight": next(iter(weights), None)}
    return settings.model_copy(update=columns)


def infer_relation(settings: EdgeTable, table: Table) -> str | None:
    """Return the explicit relation column, or one with such a name, few values and none missing."""
    if settings.relation:
        return table.find(settings.relation)
    names = [name for name in table.named if name not in (settings.source, settings.target)]
    columns = (table[name] for name in names_matching(RELATION, names))
    complete = (column for column in columns if not (column.is_nested or column.empty.any()))
    return next((c.name for c in complete if 1 < len(c.distinct) <= MAX_INFERRED_RELATIONS), None)


def _is_mirrored(source: Column, target: Column, weight: Column | None) -> bool:
    """Check whether the table lists its edges in both directions."""
    ids = as_integers(pa.concat_arrays([source.distinct, target.distinct])).dictionary_encode()
    source_ids, target_ids = np.split(ids.indices.to_numpy(), [len(source.distinct)])
    u, v = source_ids[source.factorised.codes], target_ids[target.factorised.codes]
    weights = parse_numbers(weight, "Correct it.") if weight else np.ones(len(u))
    # The hash is symmetric, so a sampled pair has all of its rows in both directions.
    buckets = hash_keys((u + 1).astype(np.int64) * (v + 1)) >> np.uint64(32)
    sampled = (u != v) & (buckets <= 2**32 * MIRROR_SAMPLE_ROWS // max(len(u), 1))
    shape = (len(ids.dictionary),) * 2
    totals = sparse.csr_array((weights[sampled], (u[sampled], v[sampled])), shape=shape)
    # Positions stand in for the totals, so that the sparse operations keep a total of zero.
    positions = sparse.csr_array((1 + np.arange(totals.nnz), totals.indices, totals.indptr), shape)
    reverse = sparse.csr_array(positions.T)
    forward, backward = (
        a.multiply(b > 0).data - 1 for a, b in ((positions, reverse), (reverse, positions))
    )
    equal = np.isclose(totals.data[forward], totals.data[backward], atol=0)
    return totals.nnz > 0 and equal.sum() >= MIRRORED_FRACTION * totals.nnz


def _is_mostly_numeric(column: Column) -> bool:
    # One malformed rating should be refused later, and not turn all ratings into likes.
    return holds_only_numbers(column) or bool(column.matches(r".*\d.*").mean() > 0.9)


def _timestamp_column(table: Table, reserved: list[str]) -> str | None:
    others = [name for name in table.named if name not in reserved]
    time_steps = names_matching(f"{TIME_STEP_NAME}|year", others)
    candidates = date_columns(table, reserved) or [
        n for n in time_steps if holds_only_numbers(table[n])
    ]
    if candidates[1:]:
        raise GraphmillError(
            f"{table.file}: cannot identify the timestamp column. It may be "
            f"{' or '.join(candidates)}. Say which with `time: {candidates[0]}`, or give "
            "`time: none` to split at random."
        )
    return next(iter(candidates), None)


def _user_and_item(table: Table, node_ids: pa.Array, names: list[str]) -> list[str]:
    """Infer the two endpoint columns among `names`. A column of users is the source."""
    endpoints = names_matching(f"{SOURCE}|{TARGET}", names)
    entities = [name for name in names if names_matching(f"{USER}|{ENTITY}", word_stems(name))]
    keys = [name for name in names if is_key_name(name) and normalise_name(name) != "id"]
    by_priority = endpoints, [name for name in entities if name in keys], entities, keys
    candidates = next((pair for pair in by_priority if len(pair) == 2), names)
    columns = infer_endpoints(table, node_ids, [n for n in table.named if n not in candidates])
    first_is_user, second_is_user = (names_matching(USER, word_stems(name)) for name in columns)
    return columns[::-1] if second_is_user and not first_is_user else columns


def _type_names(source: Column, target: Column) -> list[str]:
    """Name the two node types after their columns, so that `movieId` holds a `movie`."""
    names = ["-".join(sorted(entity_words(column.name))) for column in (source, target)]
    are_simple = all(re.fullmatch(r"[a-z][a-z-]{0,40}", name) for name in names)
    if are_simple and names[0] != names[1] and not names_matching(f"{SOURCE}|{TARGET}", names):
        return names
    return ["user", "item"]
