"""The shortcuts for regular input give the same results as the general parsers."""

import numpy as np
import pyarrow as pa
import pytest
from support.tables import write

from graphmill import GraphmillError
from graphmill.io import delimited
from graphmill.io.dates import parse_days
from graphmill.io.numbers import parse_with_notation
from graphmill.io.sources import read_table
from graphmill.io.typed import table_from_columns
from graphmill.settings.files import TableFile


def column_of(values):
    return table_from_columns("table", {"v": values})["v"]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1, None, -(2**63) + 1, 2**53 + 1]),
        pa.array([2**64 - 1], pa.uint64()),
        pa.array([1.0, None, np.nan, 1e9, 1e10, 1e-7]),
        pa.array([2.0, 1.5e10]),
        pa.array([1e-7] * 2000 + [0.1]),
        pa.array([0.1, 3], pa.float32()),
    ],
    ids=lambda values: str(values.type),
)
def test_typed_numbers_equal_their_text(values):
    typed, notation = parse_with_notation(column_of(values), "")
    as_text, text_notation = parse_with_notation(column_of(column_of(values).cells), "")
    assert np.array_equal(typed, as_text, equal_nan=True)
    assert notation == text_notation


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-29", "", "1969-12-31"],
        ["2024-02-29 23:59", "1901-01-01T01:02:03.456789", "9999-12-31"],
        ["2024-02-29 23:59:01.123456789", "1969-12-31 23:59:59.999999999"],
        ["", "2024-02-29T23:59:01Z", "2024-03-01T00:00:00.1Z"],
        ["2024-03-31 00:10:07+01:00", "2024-03-31 23:10:07.25-09:30"],
        ["2024-03-31 00:10:07+01:00", "2024-03-31 23:10:07.123456Z", "2024-03-31 00:10:07+02"],
    ],
)
def test_iso_dates_equal_the_same_dates_with_slashes(cells):
    slashed = [cell.replace("-", "/", 2) for cell in cells]
    assert np.array_equal(
        parse_days(column_of(cells), ""), parse_days(column_of(slashed), ""), equal_nan=True
    )


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "+05:30"])
def test_typed_timestamps_equal_their_text(zone):
    ticks = np.random.default_rng(0).integers(0, 2 * 10**18, 200)
    column = column_of(pa.array(ticks).cast(pa.timestamp("ns", zone)))
    slashed = [cell.replace("-", "/", 2) for cell in column.cells.to_pylist()]
    assert np.array_equal(parse_days(column, ""), parse_days(column_of(slashed), ""))


@pytest.fixture
def read_with(folder, monkeypatch):
    """Read a quoted file of many blocks, which has `line` as its row 302."""
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    rows = [f'"n{number}","é, {number}"\n' for number in range(400)]

    def read(line, end=""):
        text = "".join(['"id","note"\n', *rows[:300], line, *rows[300:], end])
        return read_table(TableFile(path=write("t.csv", text)))

    return read


@pytest.mark.parametrize("line", ["\n", " ,\n", "# comment\n", " ID ,Note\n"])
def test_rows_keep_their_numbers_after_a_skipped_row(read_with, line):
    table = read_with(line)
    assert table["note"].cells.to_pylist() == [f"é, {number}" for number in range(400)]
    assert table.rows.tolist() == [*range(2, 302), *range(303, 403)]


@pytest.mark.parametrize(
    ("line", "end", "message"),
    [
        ("a,b,c\n", "", "row 302: it has 3 cells"),
        ('a,"b\n', "", "row 302: a quote opens a cell and is not closed"),
        ('a,"b\nc,d"\n', "", "row 302: a quote opens a cell that spans 2 lines"),
        ("a,b\n", 'c,"d', "row 403: a quote opens a cell and is not closed"),
        ("a,b\n", 'c,"d\n', "row 403: a quote opens a cell and is not closed"),
    ],
)
def test_an_irregular_row_in_a_later_block_is_named(read_with, line, end, message):
    with pytest.raises(GraphmillError, match=message):
        read_with(line, end)
