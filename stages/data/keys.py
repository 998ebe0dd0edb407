"""The ids of each table's rows, and the row that each foreign key names."""

import logging
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa

from ..graph.record import Link
from ..io.ids import NO_IDS, distinct, places
from ..io.table import TEXT, Column, quoted
from .edge_columns import filled
from .foreign_keys import is_empty_key
from .links import listed_ids
from .listings import Listing

EXAMPLES = 5

log = logging.getLogger(__name__)


def row_ids(listing: Listing) -> pa.Array:
    """The primary keys, or in a table without any, each row's number in its file."""
    if listing.key:
        return listed_ids([listing.table[listing.key]])
    return pa.array(listing.table.rows).cast(TEXT)


def strangers(
    listings: Sequence[Listing], ids: Mapping[str, pa.Array], unlisted: Collection[str]
) -> dict[str, pa.Array]:
    """By type, the keys that name no row and are to become rows. `unlisted` types have no table."""
    found: dict[str, list[pa.Array]] = {name: [NO_IDS] for name in ids}
    for listing in listings:
        for column, target in listing.settings.links.items():
            if target in unlisted or listing.settings.unknown_nodes == "add":
                keys = listing.table[column].cells.unique()
                unknown = (places(keys, ids[target]) < 0) & ~_is_empty(listing, keys)
                found[target].append(keys.filter(unknown))
    return {name: distinct(pa.concat_arrays(parts)) for name, parts in found.items()}


def linked(listing: Listing, ids: Mapping[str, pa.Array]) -> tuple[Listing, dict[str, Link]]:
    """The table's links, and the table less any rows that are dropped.

    Under `drop`, a key that matches nothing counts as empty. An edge or a target goes with it.
    """
    links = {}
    for name, target in listing.settings.links.items():
        column = listing.table[name]
        if listing.origin != "nodes":
            filled(column)
        rows = places(column.cells, ids[target]).astype(np.int32)
        unknown = rows < 0
        unknown[unknown] = ~_is_empty(listing, column.cells.filter(unknown))
        if unknown.any():
            _check_unknown(column, unknown, target, listing.settings.unknown_nodes == "drop")
        links[name] = Link(target, rows)
    whole = np.all([link.rows >= 0 for link in links.values()], axis=0)
    if listing.origin == "nodes" or whole.all():
        return listing, links
    kept = {name: Link(link.target, link.rows[whole]) for name, link in links.items()}
    return listing._replace(table=listing.table.take(np.flatnonzero(whole))), kept


def _is_empty(listing: Listing, keys: pa.Array) -> np.ndarray:
    """An edge or a target must have its ids, so there NA is an id like any other."""
    return is_empty_key(keys) & (listing.origin == "nodes")


def _check_unknown(column: Column, unknown: np.ndarray, target: str, dropping: bool) -> None:
    count = int(unknown.sum())
    if dropping and 2 * count <= len(unknown):
        log.warning("%s: %s keys name no %s, and are dropped.", column.title, f"{count:,}", target)
        return
    keys = column.cells.filter(unknown).unique()
    examples = ", ".join(map(quoted, keys[:EXAMPLES].to_pylist()))
    remedy = (
        "That is most of the keys, and too many to drop. Check that the tables spell them alike."
        if dropping
        else "Supply those rows, or set `unknown_nodes` (--unknown-nodes) to add or drop."
    )
    column.refuse(
        unknown, f"is the id of no {target}. Keys that match nothing: {examples}. {remedy}"
    )
