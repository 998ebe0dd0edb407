"""Recognising the rows of a training graph when a user gives them again."""

import numpy as np

from .events import Events
from .pairs import pair_keys


def without_repeated(old: Events, new: Events, symmetric: bool) -> Events:
    """The old rows, less one for each new row that equals it in all that both have.

    If `symmetric`, a row also equals its reverse, but the same direction is matched first.
    """
    for ordered in (True, False) if symmetric else (True,):
        old_keys, new_keys = (pair_keys(rows.pairs(), ordered) for rows in (old, new))
        near = np.flatnonzero(np.isin(old_keys, new_keys))
        old_groups, new_groups = _groups(old.take(near), new, ordered)
        kept = np.ones(len(old), bool)
        kept[near[_matched(old_groups, new_groups)]] = False
        old = old.take(kept)
        new = new.take(~_matched(new_groups, old_groups))
    return old


def _groups(old: Events, new: Events, ordered: bool) -> list[np.ndarray]:
    """A number for each row of the two, the same for equal rows."""
    shared = old.columns().keys() & new.columns().keys() & {"weights", "times", "features"}
    values = []
    for rows in (old, new):
        pairs = rows.pairs() if ordered else np.sort(rows.pairs(), axis=1)
        columns = [getattr(rows, name) for name in sorted(shared)]
        values.append(np.column_stack([pairs, *columns]).astype(np.float64))
    _, groups = np.unique(np.concatenate(values), return_inverse=True, axis=0)
    return np.split(groups, [len(old)])


def _matched(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(k,) bool: of each group, the first as many rows as the others have in that group."""
    order = groups.argsort(kind="stable")
    ascending = groups[order]
    rank = np.arange(len(groups)) - ascending.searchsorted(ascending)
    others = np.sort(others)
    available = others.searchsorted(ascending, "right") - others.searchsorted(ascending)
    matched = np.empty(len(groups), bool)
    matched[order] = rank < available
    return matched
