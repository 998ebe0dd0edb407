"""Matching and ordering ids. They are text, so 007 and 7 differ; but 12.0 is how some write 12."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
from pyarrow import compute

from .table import TEXT, flags

NO_IDS = pa.array([], TEXT)
# How pandas and spreadsheets write a whole number in a column of floats, and how R writes 100000.
ZERO_FRACTION = r"^(-?\d+)\.0+$"
EXPONENT = r"^\d(\.\d+)?e\+\d\d$"


def places(cells: pa.Array, ids: pa.Array) -> np.ndarray:
    """(k,): each cell's position among the ids, or −1. An exact match comes first."""
    found = np.array(compute.index_in(cells, ids).fill_null(-1))
    if len(ids) and (missed := found < 0).any():
        similar = compute.index_in(as_integers(cells.filter(missed)), as_integers(ids))
        found[missed] = similar.fill_null(-1).to_numpy()
    return found


def distinct(cells: pa.Array) -> pa.Array:
    """Each id once, in order. Of several spellings of a whole number, the shortest stays."""
    ids = cells.unique()
    ids = ids.take(id_order(ids))
    numbers = as_integers(ids)
    return ids.filter(compute.index_in(numbers, numbers).to_numpy() == np.arange(len(ids)))


def id_order(ids: pa.Array) -> np.ndarray:
    """The positions that sort ids. Short comes before long, which puts whole numbers in order."""
    keys = pa.table({"length": compute.binary_length(ids), "id": ids})
    order = compute.sort_indices(keys, [("length", "ascending"), ("id", "ascending")])
    return order.to_numpy().astype(np.int64)


def as_integers(ids: pa.Array) -> pa.Array:
    """The ids, with each whole number in floating-point notation written as an integer."""
    ids = compute.replace_substring_regex(ids, ZERO_FRACTION, r"\1")
    scientific = compute.match_substring_regex(ids, EXPONENT)
    if not flags(scientific).any():
        return ids
    written = [f"{Decimal(number):f}" for number in ids.filter(scientific).to_pylist()]
    return compute.replace_with_mask(ids, scientific, pa.array(written, TEXT))
