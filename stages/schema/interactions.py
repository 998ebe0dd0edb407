"""Guessing what the columns of a table of links or interactions are for, and those of its nodes."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..data.bipartite import has_two_kinds
from ..data.dataset import EdgeSource, NodeSource, node_source
from ..data.edge_columns import edge_weights
from ..errors import GraphmillError
from ..io.ends import edge_ends, read_edges, share_among
from ..io.files import read_table
from ..io.layout import plain
from ..io.numbers import spells_numbers
from ..io.table import Column, Table
from ..io.vocabulary import (
    COUNT,
    ENTITY,
    ID_WORD,
    RATING,
    SOURCE,
    TARGET,
    TITLE,
    USER,
    WEIGHT,
    called,
    words_in,
)
from ..settings.tables import EdgeTable, Kind, NodeTable, settings_from
from .id_column import choose_id, id_candidates, possible_ids
from .key_guesses import is_key_name
from .proposal import edges_of_one_type, feature_columns, read_as
from .time_guesses import CLOCK, date_columns

# A rating is liked from this share of the highest on: 4 of 5 stars, or 8 of 10.
LIKED_FROM = 0.75


class Interactions(NamedTuple):
    """The tables with their settings. `kinds` and `left_out` are as for a `Proposal`."""

    edges: EdgeSource
    liked: float | None
    nodes: NodeSource | None = None
    kinds: dict[str, Kind] = {}
    left_out: dict[str, str] = {}


def propose_interactions(
    edge_path: str, node_path: str | None, recommends: bool, given: dict[str, Any]
) -> Interactions:
    """`given` has what the user has set: keys of `nodes` and `edges`, `edge_sheet` and `liked`."""
    node_file = node_path and settings_from(NodeTable, given | {"time": None}, path=node_path)
    nodes = read_table(node_file, []) if node_file else None
    candidates = id_candidates(nodes, []) if nodes else []
    ids = possible_ids(candidates)
    sheet = given.get("edge_sheet") or (None if node_path else given.get("sheet"))
    keys = {"header": None, "sheet": sheet, "time": None}
    file = settings_from(EdgeTable, given, path=edge_path, **keys)
    table = read_edges(file, ids)
    if not len(table):
        raise GraphmillError(f"{table.file} has no rows below its header.")

    file = _with_columns(file, table, ids, recommends, given.get("time"))
    liked = given.get("liked") or (_liked(table, file.weight) if recommends else None)
    ends = [table[str(name)] for name in (file.source, file.target)]
    if recommends or (not file.same_type and has_two_kinds(table, *ends)):
        types = dict(zip(("source_type", "target_type"), _type_names(file), strict=True))
        file = file.model_copy(update=types | {"repeats": "last" if liked else "sum"})
        edges = EdgeSource(file, table)
    else:
        named = pa.concat_arrays([end.cells for end in ends]).unique()
        file, _ = edges_of_one_type(file, table, named, None, "directed" not in given)
        edges = EdgeSource(file.model_copy(update={"relation": None}), table)
    if not node_file or nodes is None:
        return Interactions(edges, liked)
    if not len(nodes):
        raise GraphmillError(f"{nodes.file} has no rows below its header.")

    alike = [name for name in nodes.named if plain(name) in (plain(end.name) for end in ends)]
    id = nodes.find(
        given.get("id") or next(iter(alike), "") or choose_id(nodes, candidates, table, file)
    )
    show = given.get("show") or called(TITLE, [name for name in nodes.named if name != id])[:1]
    found = {"id": id, "type": _type_of(nodes, id, edges), "show": list(map(nodes.find, show))}
    source = node_source(node_file.model_copy(update=found | read_as(nodes)), nodes, [edges])
    kinds, left_out = feature_columns(source.table, source.settings)
    settings = source.settings.model_copy(update={"features": list(kinds)})
    return Interactions(edges, liked, source._replace(settings=settings), kinds, left_out)


def _with_columns(
    file: EdgeTable, table: Table, ids: pa.Array, recommends: bool, time: str | None
) -> EdgeTable:
    taken = [table.find(name) for name in (file.source, file.target, file.weight) if name]
    time = _time(table, taken) if time is None else None if time == "none" else table.find(time)
    amounts = f"{WEIGHT}|{RATING}|{COUNT}" if recommends else WEIGHT
    weights = [name for name in called(amounts, table.named) if _mostly_numbers(table[name])]
    weight = table.find(file.weight) if file.weight else next(iter(weights), None)
    others = [name for name in table.named if name not in (time, weight)]
    if file.source and file.target:
        source, target = table.find(file.source), table.find(file.target)
    else:
        source, target = _ends(table, ids, others)
    found = {"source": source, "target": target, "time": time, "weight": weight}
    return file.model_copy(update=found | read_as(table))


def _mostly_numbers(column: Column) -> bool:
    """So that one bad cell among ratings is refused, and does not turn them all into likes."""
    return spells_numbers(column) or bool(column.matches(r".*\d.*").mean() > 0.9)


def _time(table: Table, taken: list[str]) -> str | None:
    clocks = called(f"{CLOCK}|year", [name for name in table.named if name not in taken])
    found = date_columns(table, taken) or [name for name in clocks if spells_numbers(table[name])]
    if found[1:]:
        raise GraphmillError(
            f"{table.file}: cannot tell when a row came to be. It may be {' or '.join(found)}. Say "
            f"which with --time {found[0]}, or give --time none to split by chance."
        )
    return next(iter(found), None)


def _ends(table: Table, ids: pa.Array, names: list[str]) -> list[str]:
    """A user comes first, wherever the column stands."""
    stated = called(f"{SOURCE}|{TARGET}", names)
    entities = [name for name in names if called(f"{USER}|{ENTITY}", words_in(name))]
    keys = [name for name in names if is_key_name(name) and plain(name) != "id"]
    likely = [name for name in entities if name in keys], entities, keys
    chosen = next((some for some in (stated, *likely) if len(some) == 2), names)
    ends = edge_ends(table, ids, [name for name in table.named if name not in chosen])
    first, second = (bool(called(USER, words_in(name))) for name in ends)
    return ends[::-1] if second and not first else ends


def _liked(table: Table, weight: str | None) -> float | None:
    if not (weight and called(RATING, [weight])):
        return None
    ratings = np.unique(edge_weights(table[weight]))
    if len(ratings) < 2:
        return None
    return float(f"{ratings[ratings >= LIKED_FROM * ratings[-1]][0]:g}")


def _type_names(file: EdgeTable) -> list[str]:
    """From the columns' names: `movieId` holds a `movie`."""
    names = [
        "-".join(word for word in sorted(words_in(str(column))) if not called(ID_WORD, [word]))
        for column in (file.source, file.target)
    ]
    are_plain = all(re.fullmatch(r"[a-z][a-z-]{0,40}", name) for name in names)
    if are_plain and names[0] != names[1] and not called(f"{SOURCE}|{TARGET}", names):
        return names
    return ["user", "item"]


def _type_of(nodes: Table, id: str, edges: EdgeSource) -> str:
    """Of the end that the node table describes. In doubt that is the items."""
    file, table = edges
    ends = {file.target_type: table[str(file.target)], file.source_type: table[str(file.source)]}

    def fit(name: str) -> tuple[bool, float]:
        is_named_alike = bool(words_in(id) & words_in(ends[name].name) - {"id"})
        return is_named_alike, round(share_among(ends[name], nodes[id].cells), 1)

    return max(ends, key=fit)
