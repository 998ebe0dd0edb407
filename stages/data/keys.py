"""Checks of primary keys and foreign keys."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..io.ids import are_ascending, require_ids
from ..io.table import TEXT, Column, quoted, to_mask
from ..settings.tables import UnknownNodes
from .labels import MISSING_LABELS

NULL_KEYS = pa.array(["", *MISSING_LABELS], TEXT)
MAX_EXAMPLES = 5


def is_null_key(keys: pa.Array) -> np.ndarray:
    """Return the mask of the keys that are empty, or spell a null as SQL and R do."""
    return to_mask(compute.is_in(keys, NULL_KEYS))


def unique_ids(columns: Sequence[Column]) -> pa.Array:
    """Concatenate the primary keys of one type's tables, after checking that none repeats."""
    ids = pa.concat_arrays([require_ids(column).cells for column in columns])
    if not len(ids):
        columns[0].table.require_rows()
    if are_ascending(ids) or (len(columns) == 1 and len(columns[0].distinct) == len(ids)):
        return ids
    first_use = compute.index_in(ids, ids).to_numpy()
    start = 0
    for column in columns:
        rows = start + np.arange(len(column.cells))
        if (repeated := first_use[rows] != rows).any():
            earlier = first_use[rows[repeated][0]] - start
            where = f"row {column.table.rows[earlier]}" if earlier >= 0 else "an earlier table"
            column.refuse(repeated, f"is also the id in {where}. Give each node one row.")
        start += len(column.cells)
    return ids


def check_unknown_keys(
    columns: Sequence[Column],
    unknown: Sequence[np.ndarray],
    parents: Sequence[str],
    policy: UnknownNodes,
    row_noun: str,
) -> None:
    """Refuse rows whose foreign keys match nothing, unless they are a minority to be dropped.

    Each of a table's key `columns` has a mask in `unknown`, and a description in `parents` of where
    its keys should be listed.
    """
    invalid = np.any(unknown, axis=0)
    count = int(invalid.sum())
    if not count or (policy == "drop" and 2 * count <= len(invalid)):
        return
    cells = [column.cells.filter(mask) for column, mask in zip(columns, unknown, strict=True)]
    keys = pa.concat_arrays(cells).unique()
    examples = list(map(quoted, keys[:MAX_EXAMPLES].to_pylist()))
    examples += ["…"] if len(keys) > MAX_EXAMPLES else []
    remedy = (
        f"That is most of the {len(invalid):,} {row_noun}s, and too many to drop. Check that the "
        "tables spell their ids alike; or remove those rows, or set `unknown_nodes` to add."
        if policy == "drop"
        else "Supply those nodes, or set `unknown_nodes` to add or drop."
    )
    row = invalid.argmax()
    first = next(number for number, mask in enumerate(unknown) if mask[row])
    columns[first].refuse(
        np.arange(len(invalid)) == row,
        f"is not an id in {parents[first]}. In all, {_counted(len(keys), 'unknown id')} in "
        f"{_counted(count, row_noun)}: {', '.join(examples)}. {remedy}",
    )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
