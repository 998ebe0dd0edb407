"""Guessing which column says when a table's rows came to be."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from ..errors import GraphmillError
from ..io.dates import DATE
from ..io.numbers import ABSENT, NUMBER, numbers
from ..io.table import Column, Table
from ..io.times import packed_formats, read_times, sample_of, unix_unit
from ..io.vocabulary import called, spaced

TIME_NAME = r"(.* )?(date|time|datetime|timestamp|ts|day|when|at|on|created|issued|sent)( .*)?"
BIRTH = r"(.* )?(dob|born|birth\w*)( .*)?"
BEGINNING = (
    r"date|time|datetime|timestamp|ts|(.* )?(creat|insert|plac|open|start|join|regist|issu|sign ?up"
    r"|sent|order|purchas|event|transaction|posted)\w*( .*)?"
)
AFTERWARDS = (
    r"(.* )?(last|latest|updat|modif|clos|end|due|cancel|expir|delet|churn|deliver)\w*( .*)?"
)
# Plain numbers under such a name may put the rows in order.
CLOCK = r"date|time|timestamp|ts|day|week|step|period"


def date_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Those that hold dates, in words or in digits alone, or Unix times."""
    return [name for name in table.named if name not in taken and _holds_dates(table[name])]


def is_birth(name: str) -> bool:
    return bool(called(BIRTH, [spaced(name)]))


def guess_time(name: str, table: Table, dates: list[str], has_links: bool) -> str | None:
    """Of the table's `dates`, the one at which its rows begin. If that is not plain, ask."""
    dates = [date for date in dates if not is_birth(date)]
    filled = [date for date in dates if not _gaps(table[date]).any()]
    unsuspicious = [date for date in filled if not called(AFTERWARDS, [spaced(date)])]
    for choices in (unsuspicious, _beginnings(unsuspicious)):
        if len(choices) == 1:
            return choices[0]
    # A time that some rows lack is a fault to report, and no reason to show all rows always.
    if not filled and _beginnings(dates):
        return _beginnings(dates)[0]
    clocks = [
        column
        for column in called(CLOCK, table.named)
        if sample_of(table[column]).matches(NUMBER).all()
    ]
    doubtful = filled or (dates if has_links else []) or clocks
    if not doubtful:
        return None
    raise GraphmillError(
        f"{table.file}: cannot tell when a row came to be. It may be {' or '.join(doubtful)}. Say "
        f"which with --time {name}.{doubtful[0]}, or give --time {name}=none if the rows have "
        "always been as they are."
    )


def is_later(column: Column, times: np.ndarray) -> bool:
    """Whether any of a column's dates is after its row's time, or cannot be compared with that."""
    filled = np.flatnonzero(~_gaps(column))
    with suppress(GraphmillError):
        return bool((read_times(column.table.take(filled)[column.name])[0] > times[filled]).any())
    return True


def _beginnings(dates: list[str]) -> list[str]:
    return [date for date in dates if called(BEGINNING, [spaced(date)])]


def _gaps(column: Column) -> np.ndarray:
    if column.is_temporal:
        return np.asarray(column.values.is_null())
    return column.matches(ABSENT)


def _holds_dates(column: Column) -> bool:
    if column.is_temporal or column.is_nested or column.is_list:
        return column.is_temporal
    values = sample_of(column)
    if not len(values.cells):
        return False
    if not values.matches(NUMBER).all() and values.matches(DATE).mean() > 0.5:
        return True
    if not called(f"{TIME_NAME}|{BEGINNING}|{AFTERWARDS}", [spaced(column.name)]):
        return False
    if packed_formats(column):
        return True
    return bool(values.matches(r"\d+(\.\d+)?").all()) and unix_unit(numbers(values, "")) is not None
