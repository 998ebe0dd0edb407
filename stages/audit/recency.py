"""Finding the columns that describe an entity's state at the end of the export, such as `status`.

Take the entities that were active just before a window, and compare how much of that activity one
group of them retains in the window with how much the others do. For an honest column, this ratio is
alike all through the history. For a column that was written at the time of the export, it collapses
in the last window: closed accounts have no rows there, and open ones have not stopped.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .routes import Route
from .statistics import MIN_ROWS, MIN_Z_SCORE
from .tables import SAMPLE_ROWS, Finding, Values

# The period in which an entity must have been active, and the windows after it, as fractions of the
# history.
LOOKBACK = 1 / 8
WINDOWS = (1 / 8, 1 / 16, 1 / 32)
# The starts of the earlier windows that the last is compared with.
EARLIER_STARTS = np.linspace(0.15, 0.6, 7)
SEASON_STARTS = np.linspace(0.15, 0.7, 18)
# In the last window, a group's relative retention must fall below this fraction of its usual value.
MAX_RETENTION = 0.6


def recency_findings(route: Route) -> Iterator[Finding]:
    groups = [(t, values, mask) for t, values, _ in route.candidates for mask in _groups(values)]
    start, end = np.quantile(route.times, [0.01, 1])
    if not groups or len(route.rows) < 2 * len(route.parents) or start == end:
        return
    masks = np.array([mask for _, _, mask in groups], float)
    times, starts = ((t - start) / (end - start) for t in (route.times, route.start_times))

    def activity(first: float, length: float) -> tuple[np.ndarray, np.ndarray]:
        """Count each entity's rows before a window, and in it if it has any before."""
        before = route.total((times > first - LOOKBACK) & (times <= first))
        before *= starts <= first - LOOKBACK / 2
        return before, route.total((times > first) & (times <= first + length)) * (before > 0)

    is_collapsed = np.zeros(len(groups), bool)
    for length in WINDOWS:
        earlier = np.sum([activity(first, length) for first in EARLIER_STARTS], axis=0)
        is_last = _is_collapsed(masks, earlier, np.array(activity(1 - length, length)))
        # A seasonal group has collapsed before.
        for first in SEASON_STARTS if is_last.any() else ():
            is_last &= ~_is_collapsed(masks, earlier, np.array(activity(first, length)), 3.5)
        is_collapsed |= is_last
    for index in np.flatnonzero(is_collapsed):
        table, values, _ = groups[index]
        evidence = f"predicts the last rows of {route.child.name} far better than earlier ones"
        yield Finding(table.name, values.column, f"{evidence}, so it is as of the export")


def last_row_findings(route: Route) -> Iterator[Finding]:
    """Find the columns that tell an entity's last row, such as `is_last` or `days_to_next`."""
    owners, times = route.owners[:SAMPLE_ROWS], route.times[:SAMPLE_ROWS]
    is_last = np.diff(owners, append=-1) != 0
    is_first = np.roll(is_last, 1)
    # A short process, such as a delivery, honestly ends with a row of one kind.
    is_long = np.median(times[is_last] - times[is_first]) > 0.05 * np.ptp(route.times)
    if not is_long or min(is_last.sum(), (~is_last).sum()) < MIN_ROWS:
        return
    for values in route.child.feature_values(route.rows[:SAMPLE_ROWS]):
        numbers = np.nan_to_num(values.numbers, nan=np.inf)
        levels, counts = np.unique(numbers[is_last], return_counts=True)
        has_value = numbers == levels[counts.argmax()]
        if has_value[is_last].mean() > 0.97 and is_last[has_value].mean() > 0.8:
            evidence = f"tells whether a row is the last for its {route.parent.name}"
            yield Finding(route.child.name, values.column, evidence)


def _groups(values: Values) -> Iterator[np.ndarray]:
    """Yield masks of the entities by their value: each category or extreme third, and the rest."""
    for signal in values.signals():
        low, high = np.quantile(signal, [1 / 3, 2 / 3], method="lower")
        for mask in (signal <= low, signal > high) if low < high else (signal == low,):
            yield from (mask, ~mask)


def _is_collapsed(
    masks: np.ndarray, earlier: np.ndarray, last: np.ndarray, min_z_score: float = MIN_Z_SCORE
) -> np.ndarray:
    """Test (k, p) groups. `earlier` and `last` are (2, p): the rows before and in the windows."""

    totals = partial(np.einsum, "kp,p->k")

    def retention(masks: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's ratio of the two counts, and its relative variance (a sandwich)."""
        before, after = totals(masks, counts[0]) + 0.5, totals(masks, counts[1]) + 0.5
        ratio = after / before
        squares = totals(masks, counts[1] ** 2) + ratio**2 * totals(masks, counts[0] ** 2)
        squares -= 2 * ratio * totals(masks, counts.prod(axis=0))
        return ratio, (squares + 0.5) / after**2

    (usual, usual_variance), (others_usual, others_usual_variance) = (
        retention(m, earlier) for m in (masks, 1 - masks)
    )
    (observed, _), (others, others_variance) = (retention(m, last) for m in (masks, 1 - masks))
    expected = others * usual / others_usual
    # The group's own variance is taken under the null hypothesis, as that of a sample of others.
    sizes = totals(masks, last[0]) + 0.5, totals(1 - masks, last[0]) + 0.5
    dispersion = np.maximum(1, others_variance * others * sizes[1])
    variance = dispersion / (expected * sizes[0]) + others_variance
    variance += usual_variance + others_usual_variance
    ratio = observed / expected
    # The square root stabilises the variance of a count.
    z_scores = 2 * (1 - np.sqrt(ratio)) / np.sqrt(variance)
    is_large = (
        np.minimum(totals(masks, last[0] > 0), totals(1 - masks, last[0] > 0)) >= MIN_ROWS / 3
    )
    return is_large & (ratio < MAX_RETENTION) & (z_scores > min_z_score)
