"""Identifying a table's timestamp column: the time at which each row was created."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from ..errors import GraphmillError
from ..io.dates import DATE
from ..io.numbers import MISSING, NUMBER, parse_numbers
from ..io.table import Column, Table
from ..io.times import compact_date_formats, distinct_sample, read_times, unix_unit
from ..io.vocabulary import names_matching, split_camel_case

# Patterns of column names: any time, a birth date, a row's creation, and a later change.
TIME_NAME = r"(.* )?(date|time|datetime|timestamp|ts|day|when|at|on|created|issued|sent)( .*)?"
BIRTH_NAME = r"(.* )?(dob|born|birth\w*)( .*)?"
CREATION_NAME = (
    r"date|time|datetime|timestamp|ts|(.* )?(creat|insert|plac|open|start|join|regist|issu|sign ?up"
    r"|sent|order|purchas|event|transaction|posted)\w*( .*)?"
)
UPDATE_NAME = (
    r"(.* )?(last|latest|updat|modif|clos|end|due|cancel|expir|delet|churn|deliver)\w*( .*)?"
)
# A numeric column with such a name may hold time steps in an arbitrary unit.
TIME_STEP_NAME = r"date|time|timestamp|ts|day|week|step|period"


def date_columns(table: Table, reserved: Collection[str]) -> list[str]:
    """List the columns of dates or Unix times, other than those that are `reserved`."""
    return [name for name in table.named if name not in reserved and _holds_dates(table[name])]


def infer_timestamp(
    name: str, table: Table, dates: list[str], has_foreign_keys: bool
) -> str | None:
    """Choose the timestamp among a table's date columns, or raise if that is ambiguous."""
    dates = [date for date in dates if not is_named(BIRTH_NAME, date)]
    complete = [date for date in dates if not _is_missing(table[date]).any()]
    not_updates = [date for date in complete if not is_named(UPDATE_NAME, date)]
    creations = [date for date in dates if is_named(CREATION_NAME, date)]
    for candidates in (not_updates, [date for date in not_updates if date in creations]):
        if len(candidates) == 1:
            return candidates[0]
    # Return the column despite its missing values, so that loading the table reports them.
    if not complete and creations:
        return creations[0]
    time_steps = names_matching(TIME_STEP_NAME, table.named)
    time_steps = [c for c in time_steps if distinct_sample(table[c]).matches(NUMBER).all()]
    candidates = complete or (dates if has_foreign_keys else []) or time_steps
    if not candidates:
        return None
    raise GraphmillError(
        f"{table.file}: cannot identify the timestamp column. It may be {' or '.join(candidates)}. "
        f"Say which with `time: {name}.{candidates[0]}`, or give `time: {name}=none` if the rows "
        "never change."
    )


def is_after_timestamp(column: Column, timestamps: np.ndarray) -> bool:
    """Check whether any date is after its row's timestamp, or cannot be compared with it."""
    rows = np.flatnonzero(~_is_missing(column))
    with suppress(GraphmillError):
        return bool((read_times(column.table.take(rows)[column.name])[0] > timestamps[rows]).any())
    return True


def is_named(pattern: str, name: str) -> bool:
    """Match a name against a pattern of words, whether it is in camel case or not."""
    return bool(names_matching(pattern, [split_camel_case(name)]))


def _is_missing(column: Column) -> np.ndarray:
    return np.asarray(column.values.is_null()) if column.is_temporal else column.matches(MISSING)


def _holds_dates(column: Column) -> bool:
    if column.is_temporal or not column.is_scalar:
        return column.is_temporal
    values = distinct_sample(column)
    if not len(values.cells):
        return False
    if not values.matches(NUMBER).all() and values.matches(DATE).mean() > 0.5:
        return True
    if not is_named(f"{TIME_NAME}|{CREATION_NAME}|{UPDATE_NAME}", column.name):
        return False
    if compact_date_formats(column):
        return True
    are_numbers = bool(values.matches(r"\d+(\.\d+)?").all())
    return are_numbers and unix_unit(parse_numbers(values, "")) is not None
