"""Samples of a table's rows together with the rows that refer to them, for the audit's tests."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .statistics import MIN_ROWS
from .tables import SAMPLE_ROWS, AuditedTable, Tables, Values, extensions

# A sample has about this many child rows, unless that would leave fewer than `MIN_PARENTS`.
SAMPLE_CHILDREN = 60_000
MIN_PARENTS = 300
# A parent with more children than this is not sampled.
MAX_CHILDREN = 20_000
# This many child rows show whether a column is the same for all the children of a parent.
PROBE_ROWS = 3000


class Candidate(NamedTuple):
    """A feature with a value for each parent. `is_copied` says that it is a column of the child."""

    table: AuditedTable
    values: Values
    is_copied: bool


class Route:
    """A sample of p rows of `parent`, and of the m rows of `child` that lead to them.

    parents: (p,) the sampled rows of the parent table
    rows:    (m,) the rows of the child table, sorted by owner and then by time
    owners:  (m,) the index in `parents` that each of them leads to
    times:   (m,) their timestamps, or zeros if they have none
    is_first_key: (m,) whether each leads there through the first of two foreign keys
    """

    def __init__(
        self,
        child: AuditedTable,
        parent: AuditedTable,
        keys: list[np.ndarray],
        tables: Tables,
        is_hidden: np.ndarray | None = None,
    ) -> None:
        """Each of `keys` has, for every child row, a parent row or −1.

        The parents of the children in the mask `is_hidden` are avoided, if enough others remain.
        """
        self.child, self.parent, self.tables = child, parent, tables
        sizes = np.sum([np.bincount(key + 1, minlength=len(parent) + 1)[1:] for key in keys], 0)
        is_eligible = np.r_[sizes <= MAX_CHILDREN, False]
        if is_hidden is not None:
            is_visible = is_eligible.copy()
            is_visible[np.concatenate([key[is_hidden] for key in keys])] = False
            is_eligible = is_visible if (sizes * is_visible[:-1] > 0).sum() >= 100 else is_eligible
        order = np.random.default_rng(0).permutation(np.flatnonzero(is_eligible))
        # Most parents may be childless, and those must not fill the sample.
        is_childless = sizes[order] == 0
        order = order[~is_childless | (is_childless.cumsum() <= SAMPLE_ROWS // 2)][:SAMPLE_ROWS]
        n_parents = max(MIN_PARENTS, sizes[order].cumsum().searchsorted(SAMPLE_CHILDREN))
        self.parents = order[:n_parents]
        index = np.full(len(parent) + 1, -1, np.int32)
        index[self.parents] = np.arange(len(self.parents))
        parts = [np.flatnonzero(index[key] >= 0) for key in keys]
        rows = np.concatenate(parts)
        owners = np.concatenate([index[key[part]] for key, part in zip(keys, parts, strict=True)])
        times = np.zeros(len(rows)) if child.times is None else child.times[rows]
        order = np.lexsort([times, owners])
        order = order[np.isfinite(times[order])]
        self.rows, self.owners, self.times = rows[order], owners[order], times[order]
        self.is_first_key = order < len(parts[0])

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum (m,) values by parent."""
        return np.bincount(self.owners, values, len(self.parents))

    def last(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return each parent's latest value among the rows of an (m,) mask, or NaN."""
        result = np.full(len(self.parents), np.nan)
        result[self.owners[mask]] = values[mask]
        return result

    @cached_property
    def start_times(self) -> np.ndarray:
        """(p,) each parent's timestamp, or else that of its first child, or else 0."""
        if self.parent.times is None:
            is_first = (np.diff(self.owners, prepend=-1) > 0) & self.child.has_own_times
            return np.nan_to_num(self.last(self.times, is_first))
        return np.nan_to_num(self.parent.times[self.parents], posinf=0, neginf=0)

    @cached_property
    def is_scheduled(self) -> bool:
        """Whether a parent's rows come at regular intervals, so that their number has no noise."""
        gaps = np.where(np.diff(self.owners) == 0, np.diff(self.times), np.nan)
        changes = np.abs(np.diff(gaps))
        # The rows of a batch share an inherited timestamp.
        is_regular = ((changes < 0.15 * gaps[1:]) | self.child.inherits)[~np.isnan(changes)]
        return self.child.times is not None and 2 * is_regular.sum() > len(is_regular)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The features that describe the parents: their own, and those copied into the children."""
        sides = extensions(self.tables, self.parent)
        sources = [(self.parent, self.parents), *((t, rows[self.parents]) for t, rows in sides)]
        candidates = [
            Candidate(table, values, is_copied=False)
            for table, rows in sources
            if table is self.parent or table is not self.child
            for values in table.feature_values(rows)
        ]
        is_sibling = np.diff(self.owners[:PROBE_ROWS]) == 0
        if min(is_sibling.sum(), (~is_sibling).sum()) < 5:
            return candidates
        latest = np.nan_to_num(self.last(self.rows, self.rows >= 0), nan=-1).astype(int)
        for values in self.child.feature_values(self.rows[:PROBE_ROWS]):
            differs = np.diff(np.nan_to_num(values.numbers, nan=np.pi)) != 0
            if differs[is_sibling].mean() < 0.02 * differs[~is_sibling].mean():
                copied = self.child.values(values.column, latest)
                candidates.append(Candidate(self.child, copied, is_copied=True))
        return candidates


def routes(
    tables: Tables, children: list[AuditedTable], is_hidden: np.ndarray | None = None
) -> Iterator[Route]:
    """Yield a route along each foreign key of the children, and along each chain of two."""
    described = {
        name
        for name, table in tables.items()
        if len(table) >= MIN_ROWS and (table.features or any(extensions(tables, table)))
    }
    for child in children:
        route = partial(Route, child, tables=tables, is_hidden=is_hidden)
        by_parent = defaultdict(list)
        for link in child.links.values():
            parent = tables[link.referenced_table]
            by_parent[parent.name].append(link.rows)
            if parent.name in described or (child.features and len(parent) >= MIN_ROWS):
                yield route(parent, [link.rows])
            for onward in parent.links.values():
                if onward.referenced_table in described - {parent.name}:
                    keys = np.r_[onward.rows, -1][link.rows]
                    yield route(tables[onward.referenced_table], [keys])
        for name, both_keys in by_parent.items():  # a degree counts both endpoints
            if len(both_keys) == 2 and name in described:
                yield route(tables[name], both_keys)
