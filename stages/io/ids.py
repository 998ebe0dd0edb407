"""Matching and sorting ids. Ids are text, so 007 differs from 7, but 12.0 equals 12."""

import re
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from operator import attrgetter
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .arrays import BATCH_ROWS, FEW_CELLS, TEXT, full_match, to_mask
from .id_index import IdIndex
from .table import Column
from .words import normalise_text

NO_IDS = pa.array([], TEXT)
# pandas and spreadsheets write the integer 12 as 12.0 in a column of floats, and R 100000 as 1e+05.
ZERO_FRACTION = r"^(-?\d+)\.0+$"
EXPONENT = r"^\d(\.\d+)?e\+\d\d$"
# A spreadsheet may format an id with thousands separators, as in 12,345.
GROUPED = r"[1-9]\d{0,2}(?:[., ']\d{3})+"
# An id of only these characters has no other spelling.
PLAIN_ID = re.compile(r"[\w:|/@-]+", re.ASCII)
# The first byte in UTF-8 of the full-width digits that East Asian keyboards type.
FULL_WIDTH_BYTE = 0xEF
# Above this ratio of ids to cells, hashing the cells is faster than hashing the ids.
MANY_IDS_PER_CELL = 8
SAMPLE_ROWS = 10_000
# Scanning fewer ids than this is as fast as an index.
MIN_INDEXED_IDS = 1000


@dataclass
class _Indexes:
    exact: IdIndex
    canonical: IdIndex


# The indexes by the location of their ids, and by the identity of an owner that keeps them alive.
_indexes = weakref.WeakValueDictionary[tuple[int, ...], _Indexes]()
_owned_indexes: dict[tuple[int, ...], _Indexes] = {}

# Ids in one array, or in chunks that need not be concatenated, such as stored ids and new ones.
Ids: TypeAlias = pa.Array | pa.ChunkedArray


def build_index(ids: pa.Array, owner: object = None) -> None:
    """Make `index_of` independent of this array's length, for as long as its `owner` lives.

    By default the owner is the array object.
    """
    owner = ids if owner is None else owner
    location = _location(ids)
    if len(ids) < MIN_INDEXED_IDS or (key := (id(owner), *location)) in _owned_indexes:
        return
    if (indexes := _indexes.get(location)) is None:
        exact, canonical = IdIndex(ids), _canonical_ids(ids)
        indexes = _Indexes(exact, exact if canonical is ids else IdIndex(canonical))
    _indexes[location] = _owned_indexes[key] = indexes
    weakref.finalize(owner, _owned_indexes.pop, key, None)


def _location(ids: pa.Array) -> tuple[int, ...]:
    """Identify an array by its memory, since a chunk is a new object each time that it is read."""
    return (*(buffer.address for buffer in ids.buffers() if buffer), ids.offset, len(ids))


def chained(parts: Iterable[Ids]) -> pa.ChunkedArray:
    """Concatenate ids without copying them, so that each part keeps its index."""
    return pa.chunked_array([chunk for part in parts for chunk in _chunks(part)], TEXT)


def _chunks(ids: Ids) -> list[pa.Array]:
    return [chunk for chunk in getattr(ids, "chunks", [ids]) if len(chunk)]


def index_of(cells: pa.Array, ids: Ids) -> np.ndarray:
    """Return the index of each cell among the ids, or −1. An exact match takes precedence."""
    chunks = _chunks(ids) if len(cells) else []
    if not chunks:
        return np.full(len(cells), -1, np.int32)
    indices = _find(cells, chunks, is_canonical=False)
    if (unmatched := indices < 0).any():
        rest = _canonical_ids(cells)
        rest = rest if unmatched.all() else rest.filter(unmatched)
        indices[unmatched] = _find(rest, chunks, is_canonical=True)
    return indices


def _find(cells: pa.Array, chunks: list[pa.Array], is_canonical: bool) -> np.ndarray:
    first, *others = chunks
    if len(first) >= MIN_INDEXED_IDS and (indexes := _indexes.get(_location(first))):
        indices = (indexes.canonical if is_canonical else indexes.exact).find(cells)
    else:
        indices = _exact_indices(cells, _canonical_ids(first) if is_canonical else first)
    if others and (unmatched := indices < 0).any():
        later = _find(cells.filter(unmatched), others, is_canonical)
        indices[unmatched] = np.where(later < 0, -1, len(first) + later)
    return indices


def _exact_indices(cells: pa.Array, ids: pa.Array) -> np.ndarray:
    if len(ids) <= FEW_CELLS and len(cells) <= FEW_CELLS:  # Each call of Arrow costs more.
        first = {id: index for index, id in reversed([*enumerate(ids.to_pylist())])}
        return np.array([first.get(cell, -1) for cell in cells.to_pylist()], np.int32)
    if len(ids) <= MANY_IDS_PER_CELL * len(cells):
        return np.array(compute.index_in(cells, ids).fill_null(-1))
    candidates = np.flatnonzero(to_mask(compute.is_in(ids, cells)))
    indices = compute.index_in(cells, ids.take(candidates)).fill_null(-1).to_numpy()
    return np.r_[candidates, -1][indices].astype(np.int32)


def lookup(column: Column, ids: Ids) -> np.ndarray:
    """Return the index among the ids of each row's foreign key, or −1."""
    keys, codes = column.factorised
    return index_of(keys, ids)[codes]


def match_rate(column: Column, ids: Ids) -> float:
    """Estimate the fraction of a column's cells that are among the ids, from a sample."""
    if not column.is_scalar or not len(column.values):
        return 0.0
    return float((index_of(column.sample(SAMPLE_ROWS).cells, ids) >= 0).mean())


def require_ids(column: Column) -> Column:
    """Return a column of ids, after checking that no cell is empty."""
    column.forbid(column.empty, "is empty, and must hold an id. Fill it in, or remove the row.")
    return column


def factorise(columns: Iterable[Column]) -> None:
    """Cache long columns' dictionary encodings, computed in parallel. Arrow releases the GIL."""
    if long_columns := [column for column in columns if len(column.values) > BATCH_ROWS]:
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(attrgetter("factorised"), long_columns))


def are_ascending(ids: pa.Array) -> bool:
    """Check for the strict order of `id_order`, which proves uniqueness without hashing."""
    growth = np.diff(compute.binary_length(ids).to_numpy())
    return bool(((growth > 0) | ((growth == 0) & to_mask(compute.less(ids[:-1], ids[1:])))).all())


def sorted_unique(cells: pa.Array) -> pa.Array:
    """Return the sorted distinct ids. Of several spellings of one id, the shortest is kept."""
    ids = cells.unique()
    ids = ids.take(id_order(ids))
    keys = _canonical_ids(ids)
    return ids.filter(compute.index_in(keys, keys).to_numpy() == np.arange(len(ids)))


def id_order(ids: pa.Array) -> np.ndarray:
    """Return the indices that sort ids by length and then by text, which orders integers too."""
    keys = pa.table({"length": compute.binary_length(ids), "id": ids})
    order = compute.sort_indices(keys, [("length", "ascending"), ("id", "ascending")])
    return order.to_numpy().astype(np.int64)


def _canonical_ids(ids: pa.Array) -> pa.Array:
    """Respell ids so that they are equal if they look alike, or are the same integer."""
    if len(ids) <= FEW_CELLS and all(id and PLAIN_ID.fullmatch(id) for id in ids.to_pylist()):
        return ids
    ids = normalise_text(ids)
    characters = np.frombuffer(ids.buffers()[2] or b"", np.uint8)
    if any(ord(mark) in characters for mark in "., '"):
        is_grouped = full_match(ids, GROUPED)
        # 1.000 is a thousand beside 1.001, but is 1 beside 2.000 or 0.5.
        has_groups = not full_match(ids.filter(is_grouped), ZERO_FRACTION).all()
        if has_groups and not full_match(ids.filter(~is_grouped), r"\d*[.,]\d+").any():
            ids = compute.if_else(is_grouped, compute.replace_substring_regex(ids, r"\D", ""), ids)
    return as_integers(ids)


def as_integers(ids: pa.Array) -> pa.Array:
    """Rewrite integers such as 12.0 or 1e+05, and full-width digits, in plain digits."""
    characters = np.frombuffer(ids.buffers()[2] or b"", np.uint8)
    if FULL_WIDTH_BYTE in characters:
        for digit in range(10):
            ids = compute.replace_substring(
                ids, chr(ord("\N{FULLWIDTH DIGIT ZERO}") + digit), str(digit)
            )
    if not any(ord(mark) in characters for mark in ".+"):  # This is far faster than a regex.
        return ids
    ids = compute.replace_substring_regex(ids, ZERO_FRACTION, r"\1")
    scientific = compute.match_substring_regex(ids, EXPONENT)
    if not to_mask(scientific).any():
        return ids
    integers = [f"{Decimal(number):f}" for number in ids.filter(scientific).to_pylist()]
    return compute.replace_with_mask(ids, scientific, pa.array(integers, TEXT))
