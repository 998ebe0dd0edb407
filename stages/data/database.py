"""From linked tables to a graph that is a database: rows with times and links, and no edges.

No encoder is fitted here, because the split decides which rows they may learn from.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError
from ..graph.database import Database, Forecast
from ..graph.record import Encoding, Link, Nodes
from ..io.files import read_table
from ..io.ids import NO_IDS
from ..io.times import TimeFormat, read_times, spelled_time
from ..settings.tables import COLUMN_SPLIT, Kind
from ..settings.targets import TARGETS, DerivedTargets, TargetTable
from ..settings.times import ticks
from .assembly import Tables
from .cells import kept_cells
from .dataset import read_sources
from .derived import derived_targets
from .features import column_kinds
from .keys import linked, row_ids, strangers
from .labels import label_columns, named_roles, read_labels
from .listings import Listing, of_edges, of_nodes, of_targets
from .outcomes import label_outcomes, with_label_outcomes
from .suspects import giving_away
from .timing import are_dated, has_hours, with_days_ended, with_inherited_times

log = logging.getLogger(__name__)


def read_database(settings: Tables) -> Database:
    nodes, edges = read_sources(settings.nodes, settings.edges)
    listings = [of_nodes(source.settings, source.table) for source in nodes]
    listings += map(of_edges, edges)
    targets = settings.targets
    if isinstance(targets, TargetTable):
        table = read_table(targets, [targets.id, targets.time, *label_columns(targets)])
        listings.append(of_targets(targets, table))
    return assemble_database(listings, targets)


def assemble_database(
    listings: Sequence[Listing], targets: TargetTable | DerivedTargets | None = None
) -> Database:
    """Without derived `targets`, exactly one of the tables has a label and holds the examples."""
    ids, added = _ids(listings)
    resolved = [linked(listing, ids) for listing in listings]
    listings = [listing for listing, _ in resolved]
    times = {
        listing.settings.type: read_times(listing.table[time])
        for listing in listings
        if isinstance(time := listing.settings.time, str)
    }
    files = {listing.settings.type: listing.table.file for listing in listings}
    dated = are_dated({files[name]: written for name, (_, written) in times.items()})
    within = ticks(targets.within, dated, "within") if targets and targets.within else 0.0

    tables = {name: _unlisted(ids[name]) for name in ids}
    for listing, links in resolved:
        name = listing.settings.type
        known_after = listing.settings.known_after
        delay = None if known_after is None else ticks(known_after, dated, "known_after")
        if delay is not None and listing.origin == "targets":
            delay = max(delay, within)
        own_ids = ids[name] if listing.key else row_ids(listing)
        tables[name] = _rows(listing, own_ids, links, times.get(name), delay)
    tables = with_inherited_times(tables)
    _check_inherited_times(listings, tables)
    labelled = next((listing for listing in listings if listing.settings.label), None)
    # Derived examples are one window apart.
    moments = tables[labelled.settings.type].times if labelled else np.array([within])
    if dated and moments is not None and has_hours(moments):
        tables = with_days_ended(tables)

    if isinstance(targets, DerivedTargets):
        tables[TARGETS], wait = derived_targets(targets, listings, tables, dated)
        forecast = Forecast(TARGETS, "targets", dated, wait, within)
    else:
        assert labelled
        name = labelled.settings.type
        wait = max(within, tables[name].delay or 0.0)
        forecast = Forecast(name, labelled.origin, dated, wait, within)
        _check_span(tables[name], forecast)
    return Database(tables, {}, {"added_nodes": added} if added else {}, forecast=forecast)


def _ids(listings: Sequence[Listing]) -> tuple[dict[str, pa.Array], int]:
    """The ids of each type that a link may name, and how many were added to listed tables."""
    for listing in listings:
        if not len(listing.table):
            raise GraphmillError(f"{listing.table.file} has no rows below its header.")
    by_name = {listing.settings.type: listing for listing in listings}
    ids = {name: row_ids(listing) for name, listing in by_name.items() if listing.key}
    named = dict.fromkeys(name for listing in listings for name in listing.settings.links.values())
    for name in named.keys() & by_name.keys() - ids.keys():
        raise GraphmillError(
            f"{by_name[name].table.file} has no column of ids, so no link can name its rows. Name "
            "that column with `id`."
        )
    unlisted = [name for name in named if name not in ids]
    ids |= dict.fromkeys(unlisted, NO_IDS)
    found = strangers(listings, ids, unlisted)
    added = sum(len(found[name]) for name in found if name not in unlisted)
    return {name: pa.concat_arrays([ids[name], found[name]]) for name in ids}, added


def _unlisted(ids: pa.Array) -> Nodes:
    """The rows of a type that has no table."""
    count = len(ids)
    return Nodes(ids, np.empty((count, 0), np.float32), np.full(count, -1, np.int32), [])


def _rows(
    listing: Listing,
    ids: pa.Array,
    links: Mapping[str, Link],
    timing: tuple[np.ndarray, TimeFormat] | None,
    delay: float | None,
) -> Nodes:
    """The ids beyond the table's own get a row of empty cells, which has no time and no link."""
    settings = listing.settings
    table = listing.table
    padding = (0, len(ids) - len(table))
    if padding[1]:
        table = table.take(np.pad(np.arange(len(table)), padding, constant_values=-1))
    labels, classes = read_labels(table, settings)
    nodes = replace(_unlisted(ids), labels=labels, classes=classes, logarithm=settings.logarithm)
    if settings.split:
        roles = named_roles(table[settings.split], nodes.labelled)
        nodes = replace(nodes, splits={COLUMN_SPLIT: roles[None]})

    features = column_kinds(table, settings.features or [], label_columns(settings), settings.kinds)
    for name in giving_away(table, features, nodes):
        log.warning(
            "%s gives the label away. List it under `outcomes` unless new rows will have it.",
            table[name].title,
        )
    outcomes: dict[str, Kind] = {}
    if delay is not None:
        outcomes = column_kinds(table, settings.outcomes, [], settings.kinds)
        outcomes |= label_outcomes(settings)
        table = with_label_outcomes(table, settings)

    times, written = timing or (None, None)
    reading = {"origin": listing.origin, "key": listing.key, "time_format": written}
    return replace(
        nodes,
        encoding=Encoding(settings.model_dump(mode="json", exclude={"path"}) | reading),
        cells=kept_cells(table, features | outcomes) if features or outcomes else None,
        times=None if times is None else np.pad(times, padding, constant_values=-np.inf),
        links={
            name: Link(link.target, np.pad(link.rows, padding, constant_values=-1))
            for name, link in links.items()
        },
        delay=delay,
        outcomes=list(outcomes),
        symmetric=listing.symmetric,
    )


def _check_inherited_times(listings: Sequence[Listing], tables: Mapping[str, Nodes]) -> None:
    for settings, table, *_ in listings:
        times = tables[settings.type].times
        if isinstance(settings.time, dict) and times is not None:
            table[settings.time["from"]].forbid(
                np.isinf(times[: len(table)]),
                "names no row that has a time, and this row takes its time from there. Correct "
                "it, or remove the row.",
            )


def _check_span(examples: Nodes, forecast: Forecast) -> None:
    assert examples.times is not None
    times = examples.times[examples.labelled]
    if forecast.wait > times.max() - times.min():
        first, last = (spelled_time(time, forecast.dated) for time in (times.min(), times.max()))
        raise GraphmillError(
            f"The labels of {forecast.table} run from {first} to {last}, and `within` or "
            "`known_after` is longer than that. So none is known before the test begins. Shorten "
            "it, or give more history."
        )
