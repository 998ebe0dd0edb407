"""Finding the columns that equal, or nearly equal, an aggregate of later or held-out rows.

A strong honest column, such as a customer's true rate of ordering, is also close to the number of
orders. But it cannot know which orders happened by chance. So each aggregate is computed twice,
from all rows and from a random fraction q of them. Subsampling raises the unexplained variance of
an honest column by a factor of at most 1 / q, and that of a column which was computed from the
rows by far more. The test uses ranks, so it also finds rescaled, bucketed and noisy aggregates.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .routes import Route
from .statistics import MIN_ROWS, ranks, residual_squares
from .tables import MAX_LEVELS, Finding, Values

# Only this many aggregates are tested for each column, if they leave less than this fraction of
# its variance unexplained.
MAX_TESTED = 4
MAX_ERROR = 0.75
# The fraction of rows that a subsample keeps, and the largest ratio of the two unexplained
# variances that counts as a leak. A few well-separated levels need the stricter pair.
SUBSAMPLING = (0.5, 0.36)
FEW_LEVELS_SUBSAMPLING = (0.8, 0.15)
# A column may be stale, or cover only recent rows. These are quantiles of the rows' timestamps.
CUTOFF_QUANTILES = (0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.84, 0.88, 0.9, 0.92, 0.94, 0.96, 0.98, 0.99)
MAX_OPERANDS = 30


class Aggregate(NamedTuple):
    """`compute` maps an (m,) mask of child rows to (p,) values, with NaN where it is undefined.

    `kind` is `size` for the number of rows, `count` for that of some of them, `sum` or `maximum`.
    """

    description: str
    compute: Callable[[np.ndarray], np.ndarray]
    kind: str = ""


def row_aggregates(route: Route) -> list[Aggregate]:
    """List the counts of a route's rows, and the aggregates of their columns."""
    child, rows = route.child, route.rows
    aggregates = [Aggregate(f"the number of linked rows of {child.name}", route.total, "size")]
    if child.has_own_times:
        description = f"the timestamp of the latest linked row of {child.name}"
        aggregates.append(Aggregate(description, partial(route.last, route.times)))
    copies = {values.column for _, values, is_copied in route.candidates if is_copied}
    names = [name for name in child.attributes if name not in copies][:MAX_OPERANDS]
    operands = [child.values(name, rows) for name in names]
    operands += [Values(values.column, values.numbers[rows]) for values in child.parsed]
    amounts = [values for values in operands if values.is_numeric][:4]
    for a, b in combinations(amounts, 2):  # such as price × quantity
        operands.append(Values(f"{a.column} × {b.column}", a.numbers * b.numbers))
    for column, link in child.links.items():
        other = route.tables[link.referenced_table]
        pairs = route.owners.astype(np.int64) << 32 | (link.rows[rows] + 1)
        is_first = np.zeros(len(rows), bool)
        is_first[np.unique(pairs, return_index=True)[1]] = True
        if is_first.sum() > len(route.parents):
            description = f"the number of distinct values of {child.name}.{column}"
            aggregates.append(Aggregate(description, partial(_sum, route, is_first)))
            for values in other.feature_values(link.rows[rows]) if len(other.features) < 9 else ():
                if values.is_numeric and other is not route.parent:
                    description = f"the sum of {other.name}.{values.column} over {child.name}"
                    aggregates.append(
                        Aggregate(description, partial(_sum, route, values.numbers), "sum")
                    )
    for values in operands:
        aggregates += column_aggregates(route, values)
    return aggregates


def column_aggregates(route: Route, values: Values) -> Iterator[Aggregate]:
    """Yield the aggregates of one of the child's columns. Integers may also be category codes."""
    name, x = f"{route.child.name}.{values.column}", values.numbers
    if values.is_numeric:
        yield Aggregate(f"the sum of {name}", partial(_sum, route, x), "sum")
        yield Aggregate(f"the mean of {name}", partial(_mean, route, x))
        yield Aggregate(f"the maximum of {name}", partial(_maximum, route, x), "maximum")
        yield Aggregate(f"the latest value of {name}", partial(route.last, x))
    levels, codes = np.unique(x, return_inverse=True)
    if len(levels) <= 3 * MAX_LEVELS:
        categories = Values(name, np.where(np.isnan(x), np.nan, codes), is_numeric=False)
        for indicator in categories.signals():
            description = f"the number of linked rows with one value of {name}"
            yield Aggregate(description, partial(_sum, route, indicator), "count")
            yield Aggregate(f"the latest value of {name}", partial(route.last, indicator))


def aggregate_findings(
    route: Route, aggregates: list[Aggregate], is_usable: np.ndarray | None = None
) -> Iterator[Finding]:
    """Test each candidate column of a route against the aggregates that it is most like.

    `is_usable` masks the child rows whose values may be read. By default all may.
    """
    is_usable = np.ones(len(route.rows), bool) if is_usable is None else is_usable
    periods = [is_usable]
    if route.child.has_own_times:
        cutoffs = np.quantile(route.times, CUTOFF_QUANTILES)
        periods += [is_usable & (route.times < cutoff) for cutoff in cutoffs]
        periods += [is_usable & (route.times >= cutoff) for cutoff in cutoffs]
    # Screening uses all rows, and the latest tenth.
    screened = [(a, mask) for a in aggregates for mask in (periods[0], *periods[-6:-5])]
    matrix = np.array([ranks(np.nan_to_num(a.compute(mask), nan=-np.inf)) for a, mask in screened])
    for table, values, is_copied in route.candidates:
        for signal in values.signals():
            is_present = np.isfinite(signal)
            if is_present.sum() < MIN_ROWS:
                continue
            y, x = ranks(signal[is_present]), matrix if is_present.all() else matrix[:, is_present]
            spreads = x.std(axis=1).clip(min=1e-9) if x is not matrix else 1
            best = np.argsort(-np.abs(np.einsum("ij,j->i", x, y)) / spreads)[:MAX_TESTED]
            closest = (screened[i][0] for i in best if residual_squares(y, x[i]).mean() < MAX_ERROR)
            matches = (a for a in closest if _is_computed(route, signal, a, periods, is_copied))
            if match := next(matches, None):
                rows = "later" if route.child.times is not None else "held-out"
                evidence = f"follows {match.description}, {rows} rows included"
                yield Finding(table.name, values.column, evidence)
                break


def _is_computed(
    route: Route,
    signal: np.ndarray,
    aggregate: Aggregate,
    periods: list[np.ndarray],
    is_copied: bool,
) -> bool:
    """Check whether a variable knows the sampling noise of an aggregate."""
    is_present = np.isfinite(signal)
    y = np.zeros(len(signal))
    y[is_present] = ranks(signal[is_present])

    def error_of(x: np.ndarray) -> float:
        return residual_squares(y[is_present], x[is_present]).mean()

    mask = min(periods, key=lambda mask: error_of(aggregate.compute(mask)))
    exact = aggregate.compute(mask)
    if _is_cause(route, signal, aggregate, exact):
        return False
    # A small count that mostly equals the aggregate is no class, although it has few values.
    is_count = aggregate.kind and np.count_nonzero((signal == exact) & (exact > 1)) > max(
        10, (exact > 1).sum() / 2
    )
    has_few_levels = len(np.unique(signal)) < MAX_LEVELS and not is_count
    fraction, max_ratio = FEW_LEVELS_SUBSAMPLING if has_few_levels else SUBSAMPLING
    # A parent's type may decide whether it has children, as only a question has answers. So the
    # childless count only if the column tells them exactly, and first children take time to come.
    sizes = route.total(mask)
    is_exact = error_of(exact) < 0.01
    is_tested = (sizes > 0) | (is_exact and not is_copied and not _starts_at_once(route))
    random = np.random.default_rng(0)
    errors = []
    for _ in range(4):
        subsample = mask & (random.random(len(mask)) < fraction)
        noisy = aggregate.compute(subsample)
        if route.is_scheduled and aggregate.kind in ("sum", "count"):
            noisy = noisy * sizes / np.where(sizes, route.total(subsample), 1).clip(min=1)
        # A subsample without any row has no mean, which is no evidence.
        rows = is_present & is_tested & ~np.isnan(noisy)
        errors.append([residual_squares(y[rows], x[rows]) for x in (exact, noisy)])
    error, noisy_error = map(np.concatenate, zip(*errors, strict=True))
    if len(error) < 4 * MIN_ROWS:
        return False
    # Successive differences overlap, and the four subsamples share their parents.
    standard_error = np.sqrt(6 * (error.var() + fraction**2 * noisy_error.var() / 2) / len(error))
    # On a fixed schedule, the number of rows follows from the start, and so may an honest column.
    by_start = error_of(route.start_times)
    return bool(
        error.mean() < min(max_ratio * noisy_error.mean(), by_start / 2)
        and fraction * noisy_error.mean() - error.mean() > 3 * standard_error
    )


def _starts_at_once(route: Route) -> bool:
    """Check whether most parents get their first child within a hundredth of the history."""
    if not route.child.has_own_times or route.parent.times is None:
        return False
    is_first = np.diff(route.owners, prepend=-1) > 0
    delays = route.times[is_first] - route.start_times[route.owners[is_first]]
    return bool(np.quantile(delays, 0.9) < 0.01 * np.ptp(route.times))


def _is_cause(route: Route, signal: np.ndarray, aggregate: Aggregate, exact: np.ndarray) -> bool:
    """Check for a column that determines later rows, as an invoice's total does its payments."""
    if aggregate.kind == "maximum":  # a maximum also converges quickly to an honest upper limit
        return bool(2 * np.isclose(signal, exact).sum() < np.count_nonzero(~np.isnan(exact)))
    if aggregate.kind == "size" and route.is_scheduled:
        # An agreed term or frequency sets the count too, but does not equal it for new parents.
        is_new = route.start_times >= np.quantile(route.start_times, 0.9)
        return bool(
            np.unique((signal - exact)[is_new], return_counts=True)[1].max() < 0.9 * is_new.sum()
        )
    if aggregate.kind != "sum":
        return False
    is_childless = route.total(np.ones(len(route.rows))) == 0
    if is_childless.sum() < 5:
        return len(route.rows) < 1.5 * len(route.parents)
    return bool(
        np.median(signal[is_childless]) > np.quantile(signal[~is_childless], 0.25, method="lower")
    )


def _sum(route: Route, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return route.total(np.nan_to_num(values * 1.0) * mask).round(6)


def _mean(route: Route, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    counts = route.total(mask & ~np.isnan(values))
    return (_sum(route, values, mask) / np.where(counts, counts, np.nan)).round(5)


def _maximum(route: Route, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    result = np.full(len(route.parents), np.nan)
    np.fmax.at(result, route.owners[mask], values[mask])
    return result
