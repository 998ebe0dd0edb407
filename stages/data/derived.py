"""Deriving a forecast's examples from an event table.

There is an example for each entity and cut-off t. Its label is an aggregate of the entity's rows
in the window [t, t + within).
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError, unknown
from ..graph.database import Database
from ..graph.encoding import Encoding
from ..graph.record import Link, Nodes, is_known
from ..io.arrays import TEXT
from ..io.limits import require_memory
from ..io.numbers import Notation, parse_with_notation
from ..io.periods import add_months
from ..io.times import format_time
from ..logs import get_logger
from ..settings.schema import DerivedTargets
from ..settings.times import DAY, calendar_months, ticks
from .labels import BINARY_CLASSES
from .tables import NodeData
from .timing import first_seen, next_period

# The name of an example's foreign key to its entity.
ENTITY_KEY = "id"
# Training, validation and the test each need a cut-off.
MIN_WINDOWS = 3
# If a typical window has this many rows, several empty ones are a gap in the export.
MIN_TYPICAL_ROWS = 20
MAX_HOPS = 3
BYTES_PER_EXAMPLE = 400
# At most this fraction of the rows can be taken for outliers at the end of the data.
OUTLIER_FRACTION = 0.01
REMEDY = "Correct it, or empty it."

log = get_logger(__name__)


class Windows(NamedTuple):
    """An example for each entity and each cut-off after it is first seen.

    entities, windows: (k,) the indices of the entity and of the cut-off
    counts: (k,) the number of rows in the window
    labels: (k,) their aggregate, which is unknown at the last cut-off and for a mean of no rows
    """

    entities: np.ndarray
    windows: np.ndarray
    counts: np.ndarray
    labels: np.ndarray


def derived_targets(
    targets: DerivedTargets,
    tables: Sequence[NodeData],
    node_types: Mapping[str, Nodes],
    dated: bool,
) -> tuple[Nodes, float, np.ndarray | None]:
    """Return the examples in order of time, their label delay, and any `Database.operands`.

    The last cut-off is the end of the data. Its examples have no label, and are the forecast.
    """
    data, values, notation, delay = _aggregated_values(targets, tables, node_types)
    name = data.type
    times = node_types[name].times
    if times is None or not np.isfinite(times).any():
        raise GraphmillError(f"`targets`: {name} needs a `time`, to tell which rows a window has.")
    within = ticks(targets.within, dated, "within")
    _refuse_late_outliers(data, times, within)
    cut_offs = _cut_offs(times, next_period(name, node_types), targets, name, dated)
    entities, windows, counts, labels = aggregate_windows(
        cut_offs, targets, name, values, node_types
    )
    is_open = windows == len(cut_offs) - 1
    if not counts[~is_open].any():
        entity_table = node_types[targets.type].encoding.table
        time = entity_table and entity_table.time
        remedy = f"Give {name} a `time` of its own."
        if isinstance(data.settings.time, str) and time:
            remedy = f"If {targets.type}.{time} is not when a row was created, remove that `time`."
        raise GraphmillError(
            f"`targets`: no row of {name} is later than the first timestamp of its entity in "
            f"{targets.type}, so every window is empty. {remedy}"
        )
    n_usable = _n_usable_windows(_window_of_rows(times, cut_offs), len(cut_offs) - 1, name)
    retained = np.flatnonzero(is_open | ((windows < n_usable) & is_known(labels)))
    retained = retained[windows[retained].argsort(kind="stable")]
    examples = Nodes(
        ids=pa.array(np.arange(1, len(retained) + 1)).cast(TEXT),
        features=np.empty((len(retained), 0), np.float32),
        labels=labels[retained],
        classes=BINARY_CLASSES if targets.aggregate == "any" else None,
        encoding=Encoding(events=name, targets=targets, notation=notation),
        times=cut_offs[windows[retained]],
        links={ENTITY_KEY: Link(targets.type, entities[retained])},
    )
    known_after = ticks(targets.known_after or "0", dated, "known_after")
    # Without a delay a label is known at the next cut-off, however short that month is.
    return examples, max(within + delay if delay else np.diff(cut_offs).min(), known_after), values


def extended_operands(
    database: Database, tables: Sequence[NodeData], rows: Sequence[np.ndarray]
) -> np.ndarray | None:
    """Return the `operands` of a database into which the tables were inserted at these rows."""
    stored, encoding = database.operands, database.examples.encoding
    if stored is None:
        return None
    assert encoding.targets
    name = encoding.targets.operand.removeprefix(f"{encoding.events}.")
    events = database.node_types[str(encoding.events)]
    values = np.r_[stored, np.full(len(events) - len(stored), np.inf)]
    for data, indices in zip(tables, rows, strict=True):
        if data.type == encoding.events and not data.table.missing_columns([name]):
            values[indices] = parse_with_notation(data.table[name], REMEDY, encoding.notation)[0]
    return values


def aggregate_windows(
    cut_offs: np.ndarray,
    targets: DerivedTargets,
    name: str,
    values: np.ndarray | None,
    node_types: Mapping[str, Nodes],
) -> Windows:
    """Aggregate the rows of the table `name`, or their `values`, between ascending cut-offs."""
    times = node_types[name].times
    assert times is not None
    values = np.ones(len(times)) if values is None else values
    entity_columns = _entities_of_rows(name, targets, node_types)
    # Each entity has an example at every cut-off after it is first seen.
    seen = first_seen(targets.type, node_types, [(column, times) for column in entity_columns])
    first_window = cut_offs.searchsorted(seen, "right")
    sizes = len(cut_offs) - first_window
    work = f"Deriving {sizes.sum():,} examples at {len(cut_offs):,} cut-offs"
    require_memory(BYTES_PER_EXAMPLE * int(sizes.sum()), work, "Lengthen `within`.")
    # The example of entity e in window w has the index offsets[e] + w.
    offsets = np.cumsum(sizes) - sizes - first_window
    entities = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    # NumPy sorts integers of up to 16 bits in linear time.
    window_type = np.min_scalar_type(len(cut_offs))
    windows = (np.arange(len(entities)) - offsets[entities]).astype(window_type)

    totals = np.zeros(len(entities))
    counts = np.zeros(len(entities))
    window_of_row = _window_of_rows(times, cut_offs)
    for entity in entity_columns:
        counted = (entity >= 0) & (window_of_row >= first_window[entity]) & ~np.isnan(values)
        examples = (offsets[entity] + window_of_row)[counted]
        counts += np.bincount(examples, minlength=len(entities))
        if targets.aggregate != "any":
            totals += np.bincount(examples, values[counted], len(entities))

    has_label = windows < len(cut_offs) - 1
    if targets.aggregate == "any":
        labels = np.where(has_label, counts > 0, -1).astype(np.int32)
        return Windows(entities, windows, counts, labels)
    if targets.aggregate == "mean":
        totals = np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)
    return Windows(entities, windows, counts, np.where(has_label, totals, np.nan))


def observed_until(times: np.ndarray, unobserved: float, within: float, dated: bool) -> float:
    """Return the latest time at which a complete window can end, given a table's `next_period`."""
    last = times.max(where=np.isfinite(times), initial=-np.inf)
    end = max(last, unobserved)
    if dated and not within % DAY:  # windows of whole days start at midnight
        end = end // DAY * DAY
        end += DAY * (end <= last < unobserved)
    return end


def _window_of_rows(times: np.ndarray, cut_offs: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(times), cut_offs.searchsorted(times, "right") - 1, -1)


def event_table(targets: DerivedTargets, tables: Sequence[NodeData]) -> NodeData:
    """Return the table whose rows are aggregated into the labels."""
    by_type = {data.type: data for data in tables}
    if targets.aggregate in ("any", "count"):
        if targets.operand not in by_type:
            raise GraphmillError(f"`targets`: {unknown('table', targets.operand, by_type)}")
        return by_type[targets.operand]
    names = [name for name in by_type if targets.operand.startswith(f"{name}.")]
    if not names:
        raise GraphmillError(
            f"`targets`: `{targets.aggregate}` takes a table and its column, as in order.amount. "
            f"The tables are: {', '.join(by_type)}."
        )
    return by_type[max(names, key=len)]


def _aggregated_values(
    targets: DerivedTargets, tables: Sequence[NodeData], node_types: Mapping[str, Nodes]
) -> tuple[NodeData, np.ndarray | None, Notation | None, float]:
    """Return the event table, any values of its rows, their notation and their delay."""
    data = event_table(targets, tables)
    name = data.type
    if targets.aggregate in ("any", "count"):
        return data, None, None, 0.0
    column = data.table[targets.operand.removeprefix(f"{name}.")]
    values = np.full(len(node_types[name]), np.nan)
    values[: len(data.table)], notation = parse_with_notation(column, REMEDY)
    is_outcome = column.name in data.settings.outcomes
    return data, values, notation, (node_types[name].delay or 0.0) if is_outcome else 0.0


def _refuse_late_outliers(data: NodeData, times: np.ndarray, within: float) -> None:
    # Cut-offs count back from the last row, so one mistyped year would leave the test empty.
    times = times[: len(data.table)]
    ascending = np.sort(times[np.isfinite(times)])
    gaps = np.diff(ascending)
    bulk = int((1 - OUTLIER_FRACTION) * len(gaps))
    jumps = np.flatnonzero(gaps[bulk:] > max(within, 2 * gaps[:bulk].max(initial=0)))
    if bulk and len(jumps):
        time = data.settings.time
        data.table[time["from"] if isinstance(time, dict) else str(time)].refuse(
            np.isfinite(times) & (times > ascending[bulk + jumps[0]]),
            "is long after the other rows, and the last windows would be empty. Correct it, or "
            "remove the row.",
        )


def _n_usable_windows(window_of_row: np.ndarray, n_windows: int, name: str) -> int:
    """Count the windows before a final gap in the data, which would leave the test without rows."""
    sizes = np.bincount(window_of_row[window_of_row >= 0], minlength=n_windows)[:n_windows]
    n_filled = 1 + int(np.flatnonzero(sizes).max(initial=0))
    n_empty = n_windows - n_filled
    # Among sparse events, empty windows are ordinary.
    is_gap = n_empty >= MIN_WINDOWS and np.median(sizes[:n_filled]) >= MIN_TYPICAL_ROWS
    if not is_gap or n_filled < MIN_WINDOWS:
        return n_windows
    log.warning("%s has no row in the last %d windows, so those give no examples.", name, n_empty)
    return n_filled


def _cut_offs(
    times: np.ndarray, unobserved: float, targets: DerivedTargets, name: str, dated: bool
) -> np.ndarray:
    """Return ascending cut-offs, one window apart, up to the end of the last complete window.

    `unobserved` is the table's `next_period`.
    """
    within = ticks(targets.within, dated, "within")
    finite = times[np.isfinite(times)]
    first, last = finite.min(), finite.max()
    end = observed_until(finite, unobserved, within, dated)
    windows = int(np.ceil((end - first) / within)) - 1
    if months := calendar_months(targets.within):
        counts = np.arange(-int((end - first) / (28 * months * DAY)), 1)
        cut_offs = DAY * add_months(np.array([end // DAY]), months * counts)
        windows = int((cut_offs > first).sum()) - 1
    span = f"{name} runs from {format_time(first, dated)} to {format_time(last, dated)}"
    if windows < MIN_WINDOWS:
        raise GraphmillError(
            f"`within: {targets.within}` is too long for the data: {span}. Training, validation "
            "and the test each need a whole window, after some history. Shorten it."
        )
    require_memory(
        BYTES_PER_EXAMPLE * windows, f"{span}. Dividing that into windows", "Lengthen `within`."
    )
    return cut_offs[-windows - 1 :] if months else end - within * np.arange(windows, -1, -1)


def _entities_of_rows(
    name: str, targets: DerivedTargets, node_types: Mapping[str, Nodes]
) -> list[np.ndarray]:
    """Return each row's entity, or −1, along the shortest chain of foreign keys.

    An undirected edge counts for both of its endpoints, so there may be two arrays.
    """
    if targets.type not in node_types:
        raise GraphmillError(f"`targets`: {unknown('type', targets.type, node_types)}")
    chains = dict(node_types[name].links)
    if targets.via:
        if targets.via not in chains:
            raise GraphmillError(f"`targets`: `via`: {unknown('link', targets.via, chains)}")
        chains = {targets.via: chains[targets.via]}
    for _ in range(MAX_HOPS):
        complete_chains = {
            path: link.rows
            for path, link in chains.items()
            if link.referenced_table == targets.type
        }
        if len(complete_chains) == 2 and node_types[name].symmetric:
            one, other = complete_chains.values()
            return [one, np.where(one == other, -1, other)]
        if len(complete_chains) > 1:
            raise GraphmillError(
                f"`targets`: {name} leads to {targets.type} in several ways: "
                f"{'; '.join(complete_chains)}. "
                "Name the foreign key to follow with `via`."
            )
        if complete_chains:
            return list(complete_chains.values())
        chains = {
            f"{path}, then {column}": Link(
                onward.referenced_table, np.r_[onward.rows, -1][link.rows]
            )
            for path, link in chains.items()
            for column, onward in node_types[link.referenced_table].links.items()
        }
    raise GraphmillError(f"`targets`: no `links` lead from {name} to {targets.type}.")
