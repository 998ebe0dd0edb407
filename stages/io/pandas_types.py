"""Converting pandas' periods and intervals to text, from their Arrow form and without pandas."""

import numpy as np
import pyarrow as pa

from .table import TEXT, to_mask

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


def extension_of(dtype: pa.DataType, field: pa.Field | None) -> tuple[str, bytes]:
    """Return an extension type's name and parameters. An unregistered one is field metadata."""
    if isinstance(dtype, pa.ExtensionType):
        return dtype.extension_name, dtype.__arrow_ext_serialize__()
    metadata = (field and field.metadata) or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _periods(ordinals: pa.Array, parameters: dict[str, str]) -> pa.Array:
    """Write a year or a quarter as its last month, and a week as its last day, in ISO 8601.

    An ordinal counts periods from 1970. The frequency's anchor is where a year or a week ends.
    """
    unit, _, anchor = parameters["freq"].lstrip("0123456789").partition("-")
    counts = ordinals.fill_null(0).to_numpy()
    if unit in ("Y", "A", "Q"):
        last_months = (counts + 1) * (3 if unit == "Q" else 12) - 12 + MONTHS.index(anchor)
        times = last_months.astype("datetime64[M]")
    elif unit == "W":
        times = (7 * counts - 4 + WEEKDAYS.index(anchor)).astype("datetime64[D]")
    elif unit == "B":
        times = np.busday_offset("1970-01-01", counts)
    elif unit in ("M", "D"):
        times = counts.astype(f"datetime64[{unit}]")
    else:
        unit = {"min": "m", "T": "m", "L": "ms", "U": "us", "N": "ns"}.get(unit, unit.lower())
        times = counts.astype(f"datetime64[{unit}]").astype("datetime64[s]")
    return pa.array(np.datetime_as_string(times), TEXT, mask=to_mask(ordinals.is_null()))


def _intervals(bounds: pa.Array, parameters: dict[str, str]) -> pa.Array:
    """Write intervals as pandas prints them, such as (0, 5]."""
    start, end = BRACKETS[parameters["closed"]]
    pairs = bounds.to_pylist()
    return pa.array([p and f"{start}{p['left']}, {p['right']}{end}" for p in pairs], TEXT)


PANDAS_TYPES = {"pandas.period": _periods, "pandas.interval": _intervals}
