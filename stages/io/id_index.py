"""A hash index over an array of ids, so that a lookup costs its own size and not the array's."""

import numpy as np
import pyarrow as pa
from pyarrow import compute

# The base of the polynomial hash. Any odd number serves, because matches are verified.
BASE = np.uint64(0x9E3779B97F4A7C15)
CHUNK_ROWS = 2**18


class IdIndex:
    """The sorted hashes of n ids. Of equal ids, the first is found."""

    def __init__(self, ids: pa.LargeStringArray) -> None:
        self._ids = ids[:]  # a new wrapper of the same buffers, so that `ids` can be collected
        starts = range(0, max(1, len(ids)), CHUNK_ROWS)
        hashes = np.concatenate([_hashes(ids[start : start + CHUNK_ROWS]) for start in starts])
        self._order = hashes.argsort(kind="stable").astype(np.int32)
        self._hashes = hashes[self._order]

    def find(self, cells: pa.Array) -> np.ndarray:
        """Return the index of each cell among the ids, or −1."""
        indices = np.full(len(cells), -1, np.int32)
        hashes = _hashes(cells)
        positions, stops = (self._hashes.searchsorted(hashes, side) for side in ("left", "right"))
        while len(rows := np.flatnonzero((positions < stops) & (indices < 0))):
            candidates = self._order[positions[rows]]
            is_equal = compute.equal(cells.take(rows), self._ids.take(candidates)).fill_null(False)
            indices[rows] = np.where(is_equal.to_numpy(zero_copy_only=False), candidates, -1)
            positions += 1
        return indices


def _hashes(cells: pa.Array) -> np.ndarray:
    """Hash each text's bytes b as Σ_i b_i BASE^(i + 1), modulo 2⁶⁴."""
    if not len(cells):
        return np.empty(0, np.uint64)
    cells = cells if cells.type == pa.large_string() else cells.cast(pa.large_string())
    _, offset_buffer, data = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[cells.offset : cells.offset + len(cells) + 1]
    characters = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    lengths = np.diff(offsets)
    powers = np.full(lengths.max(), BASE).cumprod()
    terms = characters * powers[np.arange(len(characters)) - offsets[:-1].repeat(lengths)]
    totals = np.zeros(len(terms) + 1, np.uint64)
    terms.cumsum(out=totals[1:])
    return np.diff(totals[offsets])
