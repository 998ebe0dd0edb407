"""Cells that name a period, such as 2023Q1, and the day numbers of spreadsheets."""

import re
from datetime import date

import numpy as np
import pyarrow as pa

from .arrays import full_match

YEAR = r"[12]\d{3}"
QUARTER = rf"{YEAR}[-/ ]?q[1-4]|q[1-4][-/ ]?{YEAR}"
WEEK = rf"{YEAR}-?w(?:0[1-9]|[1-4]\d|5[0-3])"
INTERVAL = r"\d{4}-\d\d-\d\d/\d{4}-\d\d-\d\d"
PERIOD = f"{QUARTER}|{WEEK}|{INTERVAL}"
# A spreadsheet counts days from 1899-12-30. The long number is 9999-12-31.
DAY_NUMBER = r"(?:[1-9]\d{4}|2958465)(?:\.\d+)?"
DAY_NUMBER_OF_1970 = 25_569
# From 2200 on, in days since 1970, a date such as 9999-12-31 stands for one that has not come yet.
OPEN_END = 84_006


def period_bounds(texts: pa.Array) -> np.ndarray:
    """Return (2, n): each period's first day since 1970 and its length, or NaN for other text."""
    bounds = np.full((2, len(texts)), np.nan)
    is_period = full_match(texts, f"{YEAR}|{PERIOD}")
    periods = texts.filter(is_period).dictionary_encode()
    distinct = np.array([_bounds(text.upper()) for text in periods.dictionary.to_pylist()])
    bounds[:, is_period] = distinct.reshape(-1, 2)[periods.indices.to_numpy()].T
    return bounds


def add_months(days: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """Add calendar months to days since 1970. A day that a month lacks becomes its last day."""
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    first, stop = ((months + n).astype("datetime64[D]") for n in (count, count + 1))
    return np.minimum(first + (dates - months), stop - 1).astype(float)


def day_of_month(days: np.ndarray) -> np.ndarray:
    dates = days.astype("datetime64[D]")
    return 1 + (dates - dates.astype("datetime64[M]")).astype(int)


def _bounds(text: str) -> tuple[float, float]:
    year = re.sub(r"Q\d\W?", "", text)[:4]
    try:
        if re.fullmatch(INTERVAL, text):
            first, last = np.array(text.split("/"), "datetime64[D]").astype(float)
            return first, last + 1 - first
        if "W" in text:
            monday = date.fromisocalendar(int(year), int(text[-2:]), 1)
            return np.datetime64(monday).astype(float), 7
    except ValueError:
        return np.nan, np.nan
    quarter = re.search(r"Q(\d)", text)
    months = 3 * int(quarter[1]) + np.array([-3, 0]) if quarter else np.array([0, 12])
    first, stop = (np.datetime64(year, "M") + months).astype("datetime64[D]").astype(float)
    return first, stop - first
