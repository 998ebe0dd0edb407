"""Inferring an edge table's endpoints, weight, timestamp, relation, direction and node types."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..data.edge_columns import edge_weights, fit_time_format, parse_weights
from ..data.keys import check_one_type, entity_words, is_bipartite, is_null_key
from ..data.tables import MAX_RELATIONS
from ..errors import GraphmillError, as_question, ask
from ..graph.pairs import hash_keys
from ..io.dates import DATE
from ..io.edge_tables import endpoint_columns, endpoint_names, infer_endpoints
from ..io.ids import as_integers, factorise, index_of, lookup
from ..io.numbers import NUMBER, holds_fractions, holds_only_numbers
from ..io.table import Column, Table
from ..io.times import distinct_sample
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
from ..settings.tables import KEY_JOINER, EdgeTable
from .keys import is_key_name
from .options import NONE, InitOptions, TaskInputs
from .timestamps import TIME_STEP_NAME, timestamp_columns

# A table is mirrored if this fraction of its pairs has the same total weight in both directions.
MIRRORED_FRACTION = 0.9
MIRROR_SAMPLE_ROWS = 200_000
# Each relation has an index over all nodes. So more than `MIN_RELATION_LIMIT` are inferred only
# if their number times that of the rows stays below `MAX_RELATION_INDEX`.
MIN_RELATION_LIMIT = 100
MAX_RELATION_INDEX = 200_000_000
# A binary column that is false in fewer rows than this changes too little to ask about.
MIN_UNSET_FRACTION = 0.1
# A key with fewer rows for each value determines other columns by chance.
MIN_ROWS_PER_KEY = 3
# A graph is directed if its degrees are this many standard deviations from a random orientation's.
DIRECTION_Z_SCORE = 6
# A rating counts as liked from this fraction of the highest: 4 of 5 stars, or 8 of 10.
LIKED_FRACTION = 0.75


def infer_structure(
    settings: EdgeTable,
    table: Table,
    node_ids: pa.Array,
    id_name: str | None,
    options: InitOptions,
) -> EdgeTable:
    """Complete the settings of edges within one node type. `id_name` is the nodes' id column."""
    settings = with_endpoints_and_weight(settings, table, node_ids)
    is_directed = table.directed if options.directed is None else options.directed
    settings = settings.model_copy(update={"directed": is_directed})
    with as_question():
        check_one_type(settings, table, node_ids, id_name)
    source, target = endpoint_columns(table, settings, node_ids, allow_empty=True)
    weight = table[settings.weight] if settings.weight and options.weight != NONE else None
    if not is_directed and _is_mirrored(source, target, weight):
        # Under `sum`, a weight of 0 makes no edge.
        has_zeros = weight is not None and (parse_weights(weight) == 0).any()
        return settings.model_copy(
            update={"repeats": settings.repeats or "sum"} if has_zeros else {}
        )
    if options.directed is None and not is_directed:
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
    settings = settings.model_copy(update={"time": time, "weight": weight, "label": label})
    if settings.source and settings.target:
        endpoints = list(map(table.find, (settings.source, settings.target)))
    else:
        reserved = [*(table.key_columns(time) if time else []), *filter(None, [weight, label])]
        others = [name for name in table.named if name not in reserved]
        relation = infer_relation(settings, table) if others[2:] else None
        endpoints = _user_and_item(table, node_ids, [name for name in others if name != relation])
    settings = settings.model_copy(update={"source": endpoints[0], "target": endpoints[1]})
    table = _without_null_ids(table, endpoints, node_ids)
    source, target = (table[name] for name in endpoints)
    if task.bipartite or (not settings.same_type and is_bipartite(table, source, target)):
        types = dict(zip(("source_type", "target_type"), _type_names(source, target), strict=True))
        settings = settings.model_copy(update=types | {"repeats": settings.repeats or "sum"})
    else:
        ids = pa.concat_arrays([source.distinct, target.distinct]).unique()
        settings = infer_structure(settings, table, ids, None, options)
    if options.weight is None and not (weight or label):
        _ask_about_flags(settings, table)
    return settings.model_copy(update={"weight": weight})


def liked_threshold(table: Table, settings: EdgeTable) -> float | None:
    """Return the lowest rating that counts as liked, if the weight column holds ratings.

    A signed scale has none, because its positive ratings are the liked ones.
    """
    if not (settings.weight and names_matching(RATING, [settings.weight])):
        return None
    ratings = np.unique(edge_weights(table, settings, "sum"))
    if len(ratings) < 2 or ratings[0] < 0:
        return None
    return float(f"{ratings[ratings >= LIKED_FRACTION * ratings[-1]][0]:g}")


def infer_background_time(settings: EdgeTable, table: Table, options: InitOptions) -> str | None:
    """Return the timestamp of edges that only pass messages. An unreadable one is no error."""
    if options.time:
        return None if options.time[-1] == NONE else table.find(options.time[-1])
    for name in timestamp_candidates(table, used_columns(settings)):
        with suppress(GraphmillError):
            fit_time_format(table[name])
            return name
    return None


def used_columns(settings: EdgeTable) -> list[str]:
    date_fields = (settings.time or "").split(KEY_JOINER)
    names = (settings.source, settings.target, *date_fields, *settings.attribute_columns)
    return list(filter(None, names))


def has_direction(sources: np.ndarray, targets: np.ndarray, n_nodes: int) -> bool:
    """Test whether edges that are each listed once have a meaningful direction.

    Programs write an undirected edge either from the earlier node in some order, which leaves no
    cycle, or in a random orientation, in which each node is the source of about half its edges.
    """
    no_loop = sources != targets
    ones = (np.ones(no_loop.sum(), bool), (sources[no_loop], targets[no_loop]))
    adjacency = sparse.csr_array(ones, shape=(n_nodes, n_nodes))
    out_degrees = np.diff(adjacency.indptr)
    in_degrees = np.bincount(adjacency.indices, minlength=n_nodes)
    connected = out_degrees + in_degrees > 0
    degrees = (out_degrees + in_degrees)[connected]
    # Under a random orientation, each term has the mean 1 and the variance 2 (1 − 1 / degree).
    excess = ((out_degrees - in_degrees)[connected].astype(float) ** 2 / degrees - 1).sum()
    if abs(excess) <= DIRECTION_Z_SCORE * np.sqrt((2 * (1 - 1 / degrees)).sum()):
        return False
    from scipy.sparse.csgraph import connected_components  # slow to import

    return bool(connected_components(adjacency, connection="strong")[0] < n_nodes)


def with_endpoints_and_weight(settings: EdgeTable, table: Table, node_ids: pa.Array) -> EdgeTable:
    """Fill in the source, target and weight columns."""
    source, target = map(table.find, endpoint_names(table, settings, node_ids))
    others = [name for name in table.named if name not in (source, target, settings.label)]
    weights = [table.find(settings.weight)] if settings.weight else names_matching(WEIGHT, others)
    columns = {"source": source, "target": target, "weight": next(iter(weights), None)}
    return settings.model_copy(update=columns)


def infer_relation(settings: EdgeTable, table: Table) -> str | None:
    """Return the explicit relation column, or a complete one with a few repeating values.

    Such a column is named as a relation, or is the text between the endpoints of triples. Between a
    user and an item, such text is usually context, such as the device.
    """
    if settings.relation:
        return table.find(settings.relation)
    unused = [name for name in table.named if name not in used_columns(settings)]
    columns = [table[name] for name in names_matching(RELATION, unused)]
    is_triple = bool(unused) and table.named == [settings.source, unused[0], settings.target]
    if is_triple and not _names_user_and_item(*table.named[::2]):
        middle, *endpoints = (table[name] for name in (unused[0], *table.named[::2]))
        is_text = (
            middle.is_scalar and not distinct_sample(middle).matches(rf"{NUMBER}|{DATE}").any()
        )
        columns += [middle] if is_text and not _depends_on_any(middle, endpoints) else []
    limit = np.clip(MAX_RELATION_INDEX // max(len(table), 1), MIN_RELATION_LIMIT, MAX_RELATIONS)
    complete = (column for column in columns if column.is_scalar and not column.empty.any())
    return next(
        (c.name for c in complete if 1 < len(c.distinct) <= min(limit, len(table) - 1)), None
    )


def timestamp_candidates(table: Table, reserved: list[str]) -> list[str]:
    """List the varying columns of dates or Unix times, or else of numbers named as time steps."""
    others = [name for name in table.named if name not in reserved]
    time_steps = names_matching(f"{TIME_STEP_NAME}|year", others)
    names = timestamp_columns(table, reserved)
    names = names or [name for name in time_steps if holds_only_numbers(table[name])]
    return [name for name in names if len(distinct_sample(table[name]).cells) > 1]


def _without_null_ids(table: Table, endpoints: list[str], node_ids: pa.Array) -> Table:
    """Drop the rows that will make no edge, so that a null looks like neither a hub nor an id."""
    factorise(columns := [table[name] for name in endpoints])
    masks = [np.zeros(len(table), bool)]
    for distinct, codes in (column.factorised for column in columns):
        if (is_null := is_null_key(distinct)).any():
            masks.append((is_null & (index_of(distinct, node_ids) < 0))[codes])
    return table.drop_rows(np.flatnonzero(np.any(masks, axis=0)))


def _ask_about_flags(settings: EdgeTable, table: Table) -> None:
    """Ask whether a binary column, such as `clicked`, says which rows are edges at all."""
    # Only summed interactions of two node types may have negative weights.
    scales = [{0, 1}] if settings.source_type == settings.target_type else [{0, 1}, {-1, 1}]
    keys = [table[name] for name in (settings.source, settings.target, settings.time) if name]
    reserved = [*used_columns(settings), *names_matching(RELATION, table.named)]
    flags = []
    for column in (table[name] for name in table.named if name not in reserved):
        if (
            not column.is_scalar
            or holds_fractions(column)
            or len(distinct_sample(column).cells) != 2
        ):
            continue
        with suppress(GraphmillError):
            values = parse_weights(column)
            is_common = np.mean(values <= 0) >= MIN_UNSET_FRACTION
            if is_common and set(np.unique(values)) in scales and not _depends_on_any(column, keys):
                flags.append(column.name)
    if flags:
        ask(
            f"{table.file}: {' or '.join(flags)} may say which rows count, as a click does among "
            f"views. If only the rows where it is 1 or true count, give `weight: {flags[0]}`. If "
            "all rows count, give `weight: none`."
        )


def _depends_on_any(column: Column, keys: list[Column]) -> bool:
    """Check whether a column is an attribute of a key that repeats, such as a user or a date."""
    values = column.factorised.codes
    for distinct, codes in (key.factorised for key in keys):
        value_of_key = np.empty(len(distinct), values.dtype)
        value_of_key[codes] = values
        if MIN_ROWS_PER_KEY * len(distinct) <= len(codes) and (value_of_key[codes] == values).all():
            return True
    return False


def _is_mirrored(source: Column, target: Column, weight: Column | None) -> bool:
    """Check whether the table lists its edges in both directions."""
    ids = as_integers(pa.concat_arrays([source.distinct, target.distinct])).dictionary_encode()
    source_ids, target_ids = np.split(ids.indices.to_numpy(), [len(source.distinct)])
    u, v = source_ids[source.factorised.codes], target_ids[target.factorised.codes]
    weights = parse_weights(weight) if weight else np.ones(len(u))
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
    candidates = timestamp_candidates(table, reserved)
    if candidates[1:]:
        ask(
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


def _names_user_and_item(source: str, target: str) -> bool:
    first, second = entity_words(source), entity_words(target)
    return bool(names_matching(USER, first) and names_matching(ENTITY, second - first))


def _type_names(source: Column, target: Column) -> list[str]:
    """Name the two node types after their columns, so that `movieId` holds a `movie`."""
    names = ["-".join(sorted(entity_words(column.name))) for column in (source, target)]
    are_simple = all(re.fullmatch(r"[a-z][a-z-]{0,40}", name) for name in names)
    if are_simple and names[0] != names[1] and not names_matching(f"{SOURCE}|{TARGET}", names):
        return names
    return ["user", "item"]
