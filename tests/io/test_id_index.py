"""An indexed array of ids gives the same matches as a scan."""

import gc

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from graphmill.io import id_index, ids
from graphmill.io.ids import build_index, index_of

TEXTS = st.lists(
    st.sampled_from(["", "7", "7.0", "007", "1e+05", "100000", "é", "a\0"]) | st.text()
)
PADDING = [f"p{number}" for number in range(ids.MIN_INDEXED_IDS)]


@given(TEXTS, TEXTS)
def test_an_index_finds_what_a_scan_finds(known, cells):
    scanned, indexed = (pa.array(["x", *known, *PADDING], pa.large_string())[1:] for _ in range(2))
    build_index(indexed)
    cells = pa.array(["x", *cells, *known, "p5"], pa.large_string())[1:]
    assert index_of(cells, indexed).tolist() == index_of(cells, scanned).tolist()


def test_colliding_hashes_are_told_apart(monkeypatch):
    monkeypatch.setattr(id_index, "BASE", id_index.np.uint64(1))  # anagrams collide
    index = id_index.IdIndex(pa.array(["abc", "cab", "bca"], pa.large_string()))
    assert index.find(pa.array(["bca", "acb", "abc"], pa.large_string())).tolist() == [2, -1, 0]


def test_an_index_is_dropped_with_its_array():
    known = pa.array(PADDING, pa.large_string())
    build_index(known)
    key = ids._location(known)
    assert key in ids._indexes
    del known
    gc.collect()
    assert key not in ids._indexes
