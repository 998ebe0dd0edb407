"""Finding the columns that were written after their row's timestamp, by a table's other dates.

A date that is later than its row, such as `updated_at` or `valid_to`, shows which rows have changed
and for how long. It leaks itself, and it exposes the values that only changed rows have.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..errors import GraphmillError
from ..io.date_columns import holds_dates
from ..io.numbers import MISSING
from ..io.times import read_times
from ..settings.times import DAY
from .statistics import MIN_ROWS, is_significant, partial_correlations, ranks
from .tables import MAX_LEVELS, AuditedTable, Finding, Tables, Values, is_later

SAMPLE_ROWS = 20_000
# A value is exclusive to changed rows if at most this fraction of the unchanged ones has it.
MAX_EXCEPTIONS = 0.005
# A due date is one of at most this many terms after its row's timestamp.
MAX_TERMS = 5
# A counter's rank correlation with its row's age, and with the time for which the row was updated.
MIN_CORRELATION = 0.1


def date_columns(table: AuditedTable) -> list[str]:
    rows = table.sample()
    return [name for name in table.attributes if holds_dates(table.cells(name, rows))]


def read_dates(table: AuditedTable, name: str, rows: np.ndarray) -> np.ndarray:
    """Return a date column at these rows in ticks: −∞ if missing, and +∞ if it is unreadable."""
    column = table.cells(name, rows)
    is_present = ~(
        np.asarray(column.values.is_null()) if column.is_temporal else column.matches(MISSING)
    )
    dates = np.where(is_present, np.inf, -np.inf)
    with suppress(GraphmillError):
        dates[is_present] = read_times(table.cells(name, rows[is_present]))[0]
    return dates


def update_findings(
    table: AuditedTable, created: np.ndarray, period: tuple[float, float]
) -> Iterator[Finding]:
    """Test a table whose rows first appear at the (n,) times `created`.

    `period` has the forecast's first cut-off time, and its last timestamp.
    """
    rows = table.sample(SAMPLE_ROWS)
    created = np.where(np.isfinite(created[rows]), created[rows], period[1])
    dates = {name: read_dates(table, name, rows) for name in date_columns(table)}
    dates = {name: date for name, date in dates.items() if _is_update(date, created, period[1])}
    if not dates:
        return
    for name in filter(dates.__contains__, table.features):
        reference = "its row's first use" if table.times is None else "its row's timestamp"
        yield Finding(table.name, name, f"has dates after {reference}")
    features = [table.values(name, rows) for name in table.features if name not in dates]
    for name, date in dates.items():
        # A date after the export, such as 9999-12-31, means that the row is still open.
        is_set = np.isfinite(date) & (date <= 2 * period[1] - period[0])
        is_changed = is_set & is_later(date, created, True)
        lag = np.where(is_changed, date, created) - created
        # A few rows end on their first day, and those count as neither changed nor unchanged.
        is_brief = is_set & ~is_changed
        is_clear = ~is_brief | (is_brief.sum() > 0.02 * is_changed.sum())
        for values in features:
            if _has_exclusive_value(values.numbers[is_clear], is_changed[is_clear]):
                evidence = f"has a value that occurs only in rows with a later {name}"
                yield Finding(table.name, values.column, evidence)
            elif table.times is not None and _is_counter(values, lag, created):
                evidence = f"grows with its row's age and with {name}, so it is a running total"
                yield Finding(table.name, values.column, evidence)


def late_key_findings(
    table: AuditedTable, created: np.ndarray, tables: Tables, is_essential: bool, dated: bool
) -> Iterator[Finding]:
    """Find the foreign keys that refer to later rows, and so were set later.

    The labels depend on the most complete key of an `is_essential` table, so that one is kept.
    """
    rows = table.sample(SAMPLE_ROWS)
    n_keys = {name: np.count_nonzero(link.rows[rows] >= 0) for name, link in table.links.items()}
    for column, link in table.links.items():
        parent, keys = tables[link.referenced_table], link.rows[rows]
        is_optional = n_keys[column] < 0.9 * max(n_keys.values())
        if (
            parent.times is not None
            and n_keys[column] >= MIN_ROWS
            and (is_optional or not is_essential)
        ):
            is_late = is_later(parent.times[keys], created[rows], dated)[keys >= 0]
            # A main key may be late now and then, as when a guest registers after ordering.
            if is_late.mean() > (0.02 if is_optional else 0.5) and is_late.sum() >= 10:
                yield Finding(table.name, column, f"refers to later rows of {parent.name}")


def _is_update(dates: np.ndarray, created: np.ndarray, end: float) -> bool:
    """Check for dates after their rows, other than due dates that follow from a few fixed terms."""
    if not is_later(dates, created, True).any():
        return False
    # What has not happened by the end of the export can only be a plan.
    if not np.isfinite(dates).all() or not is_later(dates, np.array(end), True).any():
        return True
    # Rounding to days may split a term in two. Consecutive delays are those of a process.
    terms = np.unique(dates // DAY - created // DAY)
    return not (np.ptp(terms) >= len(terms) and 1 < len(terms) <= 2 * MAX_TERMS)


def _has_exclusive_value(numbers: np.ndarray, is_changed: np.ndarray) -> bool:
    """Test each frequent value among the non-missing ones, and then any value but the default."""
    is_present = ~np.isnan(numbers)
    _, codes, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    masks = (codes[is_present] == level for level in np.argsort(-counts)[:MAX_LEVELS])
    is_exclusive = any(_is_exclusive(mask, is_changed[is_present]) for mask in masks)
    return is_exclusive or _is_exclusive(codes != counts.argmax(), is_changed)


def _is_exclusive(has_value: np.ndarray, is_changed: np.ndarray) -> bool:
    n_unchanged = np.count_nonzero(~is_changed)
    expected = has_value[is_changed].sum() / max(1, is_changed.sum()) * n_unchanged
    observed = np.count_nonzero(has_value & ~is_changed)
    is_rare = observed <= min(MAX_EXCEPTIONS * n_unchanged, 0.02 * expected)
    return bool(is_rare and min(expected, has_value.sum()) >= MIN_ROWS / 2)


def _is_counter(values: Values, lag: np.ndarray, created: np.ndarray) -> bool:
    rows = np.flatnonzero(~np.isnan(values.numbers) & np.isfinite(created))
    counts = values.numbers[rows]
    if not values.is_numeric or len(np.unique(counts)) < MAX_LEVELS:
        return False
    x, age, activity = ranks(counts), ranks(-created[rows]), ranks(lag[rows])
    correlation = min(x @ age / len(x), partial_correlations(x[:, None], activity, [age])[0])
    if correlation < MIN_CORRELATION or not is_significant(correlation, len(x)):
        return False
    # The largest values are clipped, so that a single row cannot decide.
    low, high = np.quantile(counts, [0.01, 0.995])
    quintiles = np.array_split((counts.clip(low, high) - low)[activity.argsort()], 5)
    return bool(quintiles[-1].mean() > 3 * quintiles[0].mean())
