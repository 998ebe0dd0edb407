"""Numbering the nodes that tables name, and finding the ends of each edge among them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..io.ids import NO_IDS, distinct, id_order, places
from ..io.table import Column, quoted
from ..settings.tables import EdgeTable
from .dataset import EdgeSource
from .edge_columns import end_columns, filled

EXAMPLES = 5


class Numbered(NamedTuple):
    """A type's n nodes: any that a model knows, and then the others in the order of their ids.

    `rows` (n,) has each node's position among the rows of the node tables, or −1 if none lists it.
    """

    ids: pa.LargeStringArray
    rows: np.ndarray


class Ends(NamedTuple):
    """An edge table's two columns of ids, and each row's nodes within their types, or −1."""

    names: list[str]
    sources: np.ndarray
    destinations: np.ndarray

    @property
    def known(self) -> np.ndarray:
        """(k,) bool: the rows that are not dropped."""
        return (self.sources >= 0) & (self.destinations >= 0)


class Linked(NamedTuple):
    """The nodes by type, the ends of each edge table, and counts of what was added or dropped."""

    nodes: dict[str, Numbered]
    ends: list[Ends]
    cleaned: dict[str, int]


def link(
    id_columns: Mapping[str, Sequence[Column]],
    edges: Sequence[EdgeSource],
    known: Mapping[str, pa.Array],
    unlisted_types: Collection[str],
) -> Linked:
    """`known` has, by type, the ids that exist before the tables are read.

    The `unlisted_types` have no node table, so any id that an edge names is one of their nodes.
    """
    listed = {name: listed_ids(columns) for name, columns in id_columns.items()}
    ends_types = [name for source in edges for name in _types(source.settings)]
    names = dict.fromkeys([*known, *listed, *ends_types])
    old = {name: known.get(name, NO_IDS) for name in names}
    new = {name: _outside(listed.get(name, NO_IDS), old[name]) for name in names}
    existing = {name: pa.concat_arrays([old[name], new[name]]) for name in names}

    columns = []
    strangers = {name: [NO_IDS] for name in names}
    for settings, table in edges:
        types = _types(settings)
        # Between two types, the ids could not tell which end is which.
        hints = existing[types[0]] if types[0] == types[1] else NO_IDS
        columns.append(pair := end_columns(table, settings, hints))
        lacking = []
        for column, name in zip(pair, types, strict=True):
            unknown = places(column.cells, existing[name]) < 0
            if name in unlisted_types or settings.unknown_nodes == "add":
                strangers[name].append(column.cells.filter(unknown))
                unknown[:] = False
            lacking.append(unknown)
        homes = [_home(id_columns.get(name, ()), len(old[name]) > 0) for name in types]
        _check_unknown(settings, pair, lacking, homes)

    nodes = {}
    cleaned = Counter[str]()
    for name in names:
        added = distinct(pa.concat_arrays(strangers[name]))
        others = pa.concat_arrays([new[name], added])
        ids = pa.concat_arrays([old[name], others.take(id_order(others))])
        nodes[name] = Numbered(ids, _rows(ids, listed.get(name, NO_IDS)))
        cleaned["added_nodes"] += 0 if name in unlisted_types else len(added)

    ends = []
    for (settings, _), (source, target) in zip(edges, columns, strict=True):
        sources = places(source.cells, nodes[settings.source_type].ids)
        destinations = places(target.cells, nodes[settings.target_type].ids)
        ends.append(Ends([source.name, target.name], sources, destinations))
        cleaned["dropped_edges"] += int((~ends[-1].known).sum())
    return Linked(nodes, ends, dict(+cleaned))


def _types(settings: EdgeTable) -> tuple[str, str]:
    return settings.source_type, settings.target_type


def _outside(cells: pa.Array, ids: pa.Array) -> pa.Array:
    return cells.filter(places(cells, ids) < 0)


def _rows(ids: pa.Array, listed: pa.Array) -> np.ndarray:
    rows = np.full(len(ids), -1)
    rows[places(listed, ids)] = np.arange(len(listed))
    return rows


def listed_ids(columns: Sequence[Column]) -> pa.Array:
    """The ids of a type's node tables, one table after the other. None may come twice."""
    ids = pa.concat_arrays([filled(column).cells for column in columns])
    if not len(ids):
        raise GraphmillError(f"{columns[0].table.file} has no rows below its header.")
    firsts = compute.index_in(ids, ids).to_numpy()
    start = 0
    for column in columns:
        positions = start + np.arange(len(column.cells))
        if (repeated := firsts[positions] != positions).any():
            earlier = firsts[positions[repeated][0]] - start
            place = f"row {column.table.rows[earlier]}" if earlier >= 0 else "an earlier table"
            column.refuse(repeated, f"is also the id in {place}. Give each node one row.")
        start += len(column.cells)
    return ids


def _home(id_columns: Sequence[Column], joined: bool) -> str:
    """Where a type's ids are listed, for a message."""
    homes = [column.title for column in id_columns[:1]]
    homes += ["the training graph"] if joined else []
    return " or in ".join(homes) or "any node table"


def _check_unknown(
    settings: EdgeTable, columns: Sequence[Column], lacking: list[np.ndarray], homes: list[str]
) -> None:
    """Refuse the rows that name no node, unless they are to be dropped and are a minority."""
    faulty = lacking[0] | lacking[1]
    edges = int(faulty.sum())
    dropping = settings.unknown_nodes == "drop"
    if not edges or (dropping and 2 * edges <= len(faulty)):
        return
    cells = [column.cells.filter(mask) for column, mask in zip(columns, lacking, strict=True)]
    unknown = pa.concat_arrays(cells).unique()
    examples = list(map(quoted, unknown[:EXAMPLES].to_pylist()))
    examples += ["…"] if len(unknown) > EXAMPLES else []
    remedy = (
        f"That is most of the {len(faulty):,} edges, and too many to drop. Check that the tables "
        "spell their ids alike; or remove those rows, or set `unknown_nodes` to add."
        if dropping
        else "Supply those nodes, or set `unknown_nodes` (--unknown-nodes) to add or drop."
    )
    row = faulty.argmax()
    end = 0 if lacking[0][row] else 1
    columns[end].refuse(
        np.arange(len(faulty)) == row,
        f"is not an id in {homes[end]}. In all, {_counted(len(unknown), 'unknown id')} in "
        f"{_counted(edges, 'edge')}: {', '.join(examples)}. {remedy}",
    )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
