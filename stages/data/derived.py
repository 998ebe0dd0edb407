"""Examples that are derived from a table's rows: for each entity and cut-off t, an aggregate of its
rows in the window [t, t + within).
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError, unknown
from ..graph.record import Link, Nodes
from ..io.limits import require_memory
from ..io.numbers import numbers
from ..io.table import TEXT
from ..io.times import spelled_time
from ..settings.targets import DerivedTargets
from ..settings.times import DAY, ticks
from .labels import BINARY
from .listings import Listing
from .timing import beginnings

# The name of an example's link to its entity.
ENTITY = "id"
# Training, validation and the test each need a cut-off.
FEWEST_WINDOWS = 3
MOST_LINKS = 3
EXAMPLE_BYTES = 400
STRAY_SHARE = 0.01


def derived_targets(
    targets: DerivedTargets, listings: Sequence[Listing], tables: Mapping[str, Nodes], dated: bool
) -> tuple[Nodes, float]:
    """The examples in order of time, and how long after its cut-off a label is known.

    The last cut-off is the end of the data. Its examples have no label, and are the forecast.
    """
    name, values, delay = _aggregated(targets, listings, tables)
    rows = tables[name]
    if rows.times is None:
        raise GraphmillError(f"`targets`: {name} needs a `time`, to tell which rows a window has.")
    within = ticks(targets.within, dated, "within")
    (listing,) = (listing for listing in listings if listing.settings.type == name)
    _check_last_rows(listing, rows.times, within)
    cut_offs = _cut_offs(rows.times, within, targets, name, dated)
    owners = _owners(name, targets, tables)
    # Each entity has an example at every cut-off from its first on.
    began = beginnings(targets.type, tables, [(owner, rows.times) for owner in owners])
    firsts = cut_offs.searchsorted(began, "right")
    sizes = len(cut_offs) - firsts
    work = f"Deriving {sizes.sum():,} examples at {len(cut_offs):,} cut-offs"
    require_memory(EXAMPLE_BYTES * int(sizes.sum()), work, "Lengthen `within`.")
    starts = np.cumsum(sizes) - sizes
    entities = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    windows = np.arange(len(entities)) - (starts - firsts)[entities]

    totals = np.zeros(len(entities))
    counts = np.zeros(len(entities))
    of_rows = cut_offs.searchsorted(rows.times, "right") - 1
    for owner in owners:
        counted = (owner >= 0) & (of_rows >= firsts[owner]) & ~np.isnan(values)
        examples = (starts - firsts)[owner[counted]] + of_rows[counted]
        totals += np.bincount(examples, values[counted], len(entities))
        counts += np.bincount(examples, minlength=len(entities))

    is_open = windows == len(cut_offs) - 1
    if not counts[~is_open].any():
        raise GraphmillError(
            f"`targets`: no row of {name} is later than the beginning of its {targets.type}, so "
            "every window is empty. Give it a `time` of its own."
        )
    kept = np.flatnonzero(is_open | (counts > 0) | (targets.aggregate != "mean"))
    kept = kept[windows[kept].argsort(kind="stable")]
    if targets.aggregate == "any":
        labels = np.where(is_open, -1, counts > 0).astype(np.int32)
    else:
        means = totals / np.maximum(counts, 1)
        labels = np.where(is_open, np.nan, means if targets.aggregate == "mean" else totals)
    examples = Nodes(
        ids=pa.array(np.arange(1, len(kept) + 1)).cast(TEXT),
        features=np.empty((len(kept), 0), np.float32),
        labels=labels[kept],
        classes=BINARY if targets.aggregate == "any" else None,
        times=cut_offs[windows[kept]],
        links={ENTITY: Link(targets.type, entities[kept])},
    )
    known_after = ticks(targets.known_after or "0", dated, "known_after")
    return examples, max(within + delay, known_after)


def _aggregated(
    targets: DerivedTargets, listings: Sequence[Listing], tables: Mapping[str, Nodes]
) -> tuple[str, np.ndarray, float]:
    """The table, the (n,) value of each of its rows, and how long after a row that is known."""
    listed = {listing.settings.type: listing for listing in listings}
    if targets.aggregate in ("any", "count"):
        if targets.of not in listed:
            raise GraphmillError(f"`targets`: {unknown('table', targets.of, listed)}")
        return targets.of, np.ones(len(tables[targets.of])), 0.0
    name = max((name for name in listed if targets.of.startswith(f"{name}.")), key=len, default="")
    if not name:
        raise GraphmillError(
            f"`targets`: `{targets.aggregate}` takes a table and its column, as in order.amount. "
            f"The tables are: {', '.join(listed)}."
        )
    settings, table, *_ = listed[name]
    column = table[targets.of.removeprefix(f"{name}.")]
    values = np.full(len(tables[name]), np.nan)
    values[: len(table)] = numbers(column, "Correct it, or empty it.")
    return name, values, (tables[name].delay or 0.0) if column.name in settings.outcomes else 0.0


def _check_last_rows(listing: Listing, times: np.ndarray, within: float) -> None:
    """Cut-offs count back from the last row, so one mistyped year would leave the test empty."""
    times = times[: len(listing.table)]
    ordered = np.sort(times)
    gaps = np.diff(ordered)
    bulk = int((1 - STRAY_SHARE) * len(gaps))
    strays = np.flatnonzero(gaps[bulk:] > max(within, 2 * gaps[:bulk].max(initial=0)))
    if bulk and len(strays):
        time = listing.settings.time
        listing.table[time["from"] if isinstance(time, dict) else str(time)].refuse(
            times > ordered[bulk + strays[0]],
            "is long after the other rows, and the last windows would be empty. Correct it, or "
            "remove the row.",
        )


def _cut_offs(
    times: np.ndarray, within: float, targets: DerivedTargets, name: str, dated: bool
) -> np.ndarray:
    """One window apart and ascending. The last is the end of the last whole window."""
    known = times[np.isfinite(times)]
    first = known.min()
    # Windows of whole days run from midnight.
    end = known.max() // DAY * DAY if dated and not within % DAY else known.max()
    windows = int(np.ceil((end - first) / within)) - 1
    span = f"{name} runs from {spelled_time(first, dated)} to {spelled_time(known.max(), dated)}"
    if windows < FEWEST_WINDOWS:
        raise GraphmillError(
            f"`within: {targets.within}` is too long for the data: {span}. Training, validation "
            "and the test each need a whole window, after some history. Shorten it."
        )
    require_memory(EXAMPLE_BYTES * windows, f"{span}. Cutting that up", "Lengthen `within`.")
    return end - within * np.arange(windows, -1, -1)


def _owners(name: str, targets: DerivedTargets, tables: Mapping[str, Nodes]) -> list[np.ndarray]:
    """The entity of each row, or −1, along the shortest chain of links.

    An undirected edge counts for both of its ends, and so there may be two such arrays.
    """
    if targets.type not in tables:
        raise GraphmillError(f"`targets`: {unknown('type', targets.type, tables)}")
    chains = dict(tables[name].links)
    if targets.via:
        if targets.via not in chains:
            raise GraphmillError(f"`targets`: `via`: {unknown('link', targets.via, chains)}")
        chains = {targets.via: chains[targets.via]}
    for _ in range(MOST_LINKS):
        arrived = {path: link.rows for path, link in chains.items() if link.target == targets.type}
        if len(arrived) == 2 and tables[name].symmetric:
            one, other = arrived.values()
            return [one, np.where(one == other, -1, other)]
        if len(arrived) > 1:
            raise GraphmillError(
                f"`targets`: {name} leads to {targets.type} in several ways: {'; '.join(arrived)}. "
                "Name the link to follow with `via` (--via)."
            )
        if arrived:
            return list(arrived.values())
        chains = {
            f"{path}, then {column}": Link(onward.target, np.r_[onward.rows, -1][link.rows])
            for path, link in chains.items()
            for column, onward in tables[link.target].links.items()
        }
    raise GraphmillError(f"`targets`: no `links` lead from {name} to {targets.type}.")
