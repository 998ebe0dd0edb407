"""Adding new rows to a saved model's database, with its encoders.

A row with a known id takes the place of the stored one. So does a row without an id that equals a
stored one in its links, its time and its features. A column that it lacks keeps its stored value.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..graph.database import Database
from ..graph.record import FeatureMatrix, Link, Nodes
from ..io.ids import places
from ..io.table import TEXT, Table, blank_table
from ..io.times import TimeFormat, read_times
from ..settings.times import DAY, SECOND
from .features import encode, stacked
from .keys import linked, row_ids, strangers
from .labels import label_columns
from .listings import Listing
from .outcomes import with_label_outcomes
from .reuse import lacking_columns
from .timing import end_of_day, latest_time, with_inherited_times

# Features that agree to so many decimals are the same.
DECIMALS = 4

log = logging.getLogger(__name__)


def with_new_rows(
    database: Database, listings: Sequence[Listing]
) -> tuple[Database, list[np.ndarray]]:
    """The database, and for each listing the positions of its rows in their table.

    A new example that has no time gets +∞, for the caller to replace.
    """
    tables = dict(database.node_types)
    for listing in (listing for listing in listings if listing.key):
        nodes = tables[listing.settings.type]
        ids = row_ids(listing)
        tables[listing.settings.type] = _extended(nodes, ids.filter(places(ids, nodes.ids) < 0))
    for name, ids in strangers(listings, _ids(tables), ()).items():
        if len(ids) and tables[name].encoding.settings:
            log.warning(
                "%s ids of %s are in no table, such as %r. They count as rows without features.",
                f"{len(ids):,}",
                name,
                ids[0].as_py(),
            )
        tables[name] = _extended(tables[name], ids)
    positions = []
    for listing in listings:
        name = listing.settings.type
        tables[name], rows = _updated(tables[name], *linked(listing, _ids(tables)))
        positions.append(rows)
    return replace(database, node_types=with_inherited_times(tables)), positions


def with_targets(
    database: Database, entities: np.ndarray, time: float
) -> tuple[Database, np.ndarray]:
    """The database with a new example for each of these entities, and the examples' positions."""
    nodes = database.examples
    rows = len(nodes) + np.arange(len(entities))
    nodes = _extended(nodes, pa.repeat(pa.scalar("0", TEXT), len(entities)))
    ((column, link),) = nodes.links.items()
    nodes = replace(nodes, links={column: Link(link.target, _set(link.rows, rows, entities))})
    return with_example_times(database.with_examples(nodes), rows, time), rows


def with_example_times(database: Database, examples: np.ndarray, time: float) -> Database:
    """The database, in which those of the examples that have no time have this one."""
    times = database.example_times
    timeless = examples[np.isinf(times[examples])]
    return database.with_examples(replace(database.examples, times=_set(times, timeless, time)))


def next_time(database: Database) -> float:
    """The first day, second or whole number after all rows, as fits the latest of them."""
    forecast = database.forecast
    tables = dict(database.node_types)
    if forecast.origin == "targets" and sum(t.times is not None for t in tables.values()) > 1:
        del tables[forecast.table]
    latest = latest_time(tables)
    step = DAY if forecast.dated and not latest % DAY else SECOND
    return (latest // step + 1) * step


def _ids(tables: Mapping[str, Nodes]) -> dict[str, pa.Array]:
    return {name: nodes.ids for name, nodes in tables.items()}


def _extended(nodes: Nodes, ids: pa.Array) -> Nodes:
    """With rows of empty cells, which have no time and no link."""
    if not len(ids):
        return nodes
    padding = (0, len(ids))
    blank = _encoded(blank_table(list(nodes.encoding.columns)), nodes)[np.zeros(len(ids), int)]
    unknown = np.full((len(ids), *nodes.labels.shape[1:]), np.nan if nodes.classes is None else -1)
    times = nodes.times
    return replace(
        nodes,
        ids=pa.concat_arrays([nodes.ids, ids]),
        features=_on_top(nodes.features, blank),
        labels=np.concatenate([nodes.labels, unknown.astype(nodes.labels.dtype)]),
        splits={},
        times=None if times is None else np.pad(times, padding, constant_values=-np.inf),
        links={
            column: Link(link.target, np.pad(link.rows, padding, constant_values=-1))
            for column, link in nodes.links.items()
        },
    )


def _updated(nodes: Nodes, listing: Listing, links: dict[str, Link]) -> tuple[Nodes, np.ndarray]:
    settings = listing.settings
    times = None
    if isinstance(settings.time, str) and not lacking_columns(listing.table, [settings.time]):
        written = TimeFormat(*nodes.encoding.settings["time_format"])
        times = read_times(listing.table[settings.time], written)[0]
        if nodes.encoding.settings.get("ends_days"):
            times = end_of_day(times)
    features, given = _given_features(listing, nodes)

    if listing.key:
        rows = places(row_ids(listing), nodes.ids)
    else:
        rows = _equal_rows(nodes, links, times, features, given)
        nodes = _extended(nodes, row_ids(listing).filter(rows < 0))
        rows[rows < 0] = np.arange(len(nodes) - (rows < 0).sum(), len(nodes))

    new, old = (sparse.diags_array(mask.astype(np.float32)) for mask in (given, ~given))
    features = sparse.csr_array(features) @ new + sparse.csr_array(nodes.features[rows]) @ old
    order = _set(np.arange(len(nodes)), rows, len(nodes) + np.arange(len(rows)))
    if nodes.times is not None and times is not None:
        nodes = replace(nodes, times=_set(nodes.times, rows, times))
    elif nodes.times is not None:  # until it has one, no example may see it
        nodes = replace(nodes, times=_set(nodes.times, rows[np.isinf(nodes.times[rows])], np.inf))
    relinked = {
        column: Link(link.target, _set(link.rows, rows, links[column].rows))
        for column, link in nodes.links.items()
    }
    return replace(nodes, features=_on_top(nodes.features, features)[order], links=relinked), rows


def _given_features(listing: Listing, nodes: Nodes) -> tuple[FeatureMatrix, np.ndarray]:
    """The rows' features, and (f,) which of those come from a column that the table has."""
    table = listing.table
    if nodes.outcomes and not lacking_columns(table, label_columns(listing.settings)):
        table = with_label_outcomes(table, listing.settings)
    given = np.ones(nodes.features.shape[1], bool)
    content = table.content
    for name in lacking_columns(table, nodes.encoding.columns):
        if name not in nodes.outcomes:
            log.warning("%s has no column %r, so it is scored without its value.", table.file, name)
        content = content.append_column(name, pa.nulls(len(table), TEXT))
        given[nodes.encoding.spans()[name]] = False
    return _encoded(replace(table, content=content), nodes), given


def _equal_rows(
    nodes: Nodes,
    links: Mapping[str, Link],
    times: np.ndarray | None,
    features: FeatureMatrix,
    given: np.ndarray,
) -> np.ndarray:
    """The stored row that each new one equals, or −1. No two take the same one."""
    if times is None and isinstance(nodes.encoding.settings["time"], str):
        return np.full(features.shape[0], -1)
    old = [link.rows for link in nodes.links.values()]
    new = [links[column].rows for column in nodes.links]
    if times is not None and nodes.times is not None:
        old.insert(0, nodes.times)
        new.insert(0, times)
    near = np.flatnonzero(np.isin(old[0], new[0]))
    compared = given.copy()
    for name in nodes.encoding.columns.keys() & set(nodes.outcomes):
        compared[nodes.encoding.spans()[name]] = False
    mixture = np.random.default_rng(0).random(len(compared)) * compared
    old_keys = [*(column[near] for column in old), (nodes.features[near] @ mixture).round(DECIMALS)]
    new_keys = [*new, (features @ mixture).round(DECIMALS)]
    keys = np.r_[np.column_stack(old_keys), np.column_stack(new_keys)]
    old_codes, new_codes = np.split(np.unique(keys, axis=0, return_inverse=True)[1], [len(near)])
    numbered = [codes * len(keys) + _repetitions(codes) for codes in (old_codes, new_codes)]
    _, there, here = np.intersect1d(*numbered, return_indices=True)
    return _set(np.full(len(new_codes), -1), here, near[there])


def _repetitions(codes: np.ndarray) -> np.ndarray:
    """How many equal codes come before each."""
    order = codes.argsort(kind="stable")
    return _set(codes, order, np.arange(len(codes)) - codes[order].searchsorted(codes[order]))


def _encoded(table: Table, nodes: Nodes) -> FeatureMatrix:
    nothing = np.empty((len(table.rows), 0), np.float32)
    return stacked([nothing, *encode(table, nodes.encoding.columns).values()], axis=1)


def _on_top(old: FeatureMatrix, new: FeatureMatrix) -> FeatureMatrix:
    """In the form of the old rows, which may be many."""
    if isinstance(old, np.ndarray):
        return np.concatenate([old, sparse.csr_array(new).toarray()], dtype=np.float32)
    return sparse.vstack([old, sparse.csr_array(new)], "csr", np.float32)


def _set(array: np.ndarray, positions: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    copy = array.copy()
    copy[positions] = values
    return copy
