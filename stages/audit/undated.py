"""Finding the tables of events that have no timestamp of their own."""

from collections.abc import Iterable, Iterator

import numpy as np

from .tables import AuditedTable, Finding, Tables

# Rows that are created together with their parent, such as an order's lines, exist for at least
# this fraction of the parents.
MIN_COVERAGE = 0.9
MIN_BATCH_ROWS = 5


def ancestors(tables: Tables, names: Iterable[str]) -> set[str]:
    """Return the tables that a chain of one or more foreign keys leads to."""
    reached: set[str] = set()
    pending = list(names)
    while pending:
        parents = {link.referenced_table for link in tables[pending.pop()].links.values()}
        pending += parents - reached
        reached |= parents
    return reached


def undated_findings(tables: Tables, examples: str, label_source: str) -> Iterator[Finding]:
    """Test the tables that refer to others, unless timestamped rows refer to them in turn."""
    timed = [name for name, table in tables.items() if table.has_own_times]
    subjects = {link.referenced_table for link in tables[examples].links.values()}
    entities = subjects | {
        k.referenced_table for name in subjects for k in tables[name].links.values()
    }
    exempt = {examples, label_source, *timed, *ancestors(tables, [*timed, examples, label_source])}
    # An entity keeps gaining timestamped rows, so it may gain undated ones too.
    growing = entities & ancestors(tables, [name for name in timed if name != examples])
    for table in (table for name, table in tables.items() if name not in exempt):
        parents = [tables[link.referenced_table] for link in table.links.values()]
        is_complete_pair = (
            len(parents) == 2 and min(k.rows.min() for k in table.links.values()) >= 0
        )
        if table.is_edges or (is_complete_pair and parents[0] is parents[1]):
            continue  # the edges of a fixed graph, such as roads between sensors
        counts = [
            _children_per_parent(link.rows, tables[link.referenced_table])
            for link in table.links.values()
        ]
        is_complete = list(map(_is_complete, counts))
        if any(complete and n.max() == 1 for complete, n in zip(is_complete, counts, strict=True)):
            continue  # further columns of its parent
        for parent, complete, link in zip(parents, is_complete, table.links.values(), strict=True):
            if _inherits_from(table, parent, link.rows):
                is_suspect = parent.name in growing or not complete
            else:
                is_suspect = table.times is None and (
                    parent.name in entities or parent.times is not None
                )
            if is_suspect:
                evidence = (
                    f"has no timestamp, and its rows may be later than those of {parent.name}"
                )
                yield Finding(table.name, None, evidence)
                break


def _is_complete(counts: np.ndarray) -> bool:
    """Check that nearly every parent has rows, or that they come in batches, as results do."""
    is_batch = counts.any() and np.quantile(counts[counts > 0], 0.1) >= MIN_BATCH_ROWS
    return bool(is_batch or np.mean(counts > 0) >= MIN_COVERAGE)


def _inherits_from(table: AuditedTable, parent: AuditedTable, keys: np.ndarray) -> bool:
    if table.times is None or parent.times is None:
        return False
    return bool((table.times[:1000] == parent.times[keys[:1000]]).all())


def _children_per_parent(keys: np.ndarray, parent: AuditedTable) -> np.ndarray:
    """Count each parent's children, within the period in which any parent has some."""
    counts = np.bincount(keys + 1, minlength=len(parent) + 1)[1:]
    if parent.times is None or not counts.any():
        return counts
    covered = parent.times[counts > 0]
    return counts[(parent.times >= covered.min()) & (parent.times <= covered.max())]
