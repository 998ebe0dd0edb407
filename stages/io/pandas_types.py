"""Converting pandas' periods and intervals to text, from their Arrow form and without pandas."""

import numpy as np
import pyarrow as pa

from .arrays import TEXT, to_mask

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
NUMPY_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}
BRACKETS = {"right": "(]", "left": "[)", "both": "[]", "neither": "()"}


def extension_of(dtype: pa.DataType, field: pa.Field | None) -> tuple[str, bytes]:
    """Return an extension type's name and parameters. An unregistered one is field metadata."""
    if isinstance(dtype, pa.ExtensionType):
        return dtype.extension_name, dtype.__arrow_ext_serialize__()
    metadata = (field and field.metadata) or {}
    name = metadata.get(b"ARROW:extension:name", b"").decode()
    return name, metadata.get(b"ARROW:extension:metadata", b"")


def _periods(ordinals: pa.Array, parameters: dict[str, str]) -> pa.Array:
    """Write periods in ISO 8601. A week, a quarter or a year becomes FIRST DAY/LAST DAY.

    An ordinal counts periods from 1970. The frequency's anchor is where a year or a week ends.
    """
    unit, _, anchor = parameters["freq"].lstrip("0123456789").partition("-")
    counts = ordinals.fill_null(0).to_numpy()
    if anchor:
        length, step = {"W": (7, "D"), "Q": (3, "M")}.get(unit, (12, "M"))
        shift = WEEKDAYS.index(anchor) - 10 if unit == "W" else MONTHS.index(anchor) - 11
        starts = (length * counts + shift).astype(f"datetime64[{step}]")
        first, after = (times.astype("datetime64[D]") for times in (starts, starts + length))
        texts = first.astype(str) + "/" + (after - 1).astype(str)
    elif unit == "B":
        texts = np.busday_offset(np.datetime64("1970-01-01"), counts).astype(str)
    else:
        times = counts.astype(f"datetime64[{NUMPY_UNITS.get(unit, unit)}]")
        texts = (times if unit in ("M", "D") else times.astype("datetime64[s]")).astype(str)
    return pa.array(texts, TEXT, mask=to_mask(ordinals.is_null()))


def _intervals(bounds: pa.Array, parameters: dict[str, str]) -> pa.Array:
    """Write intervals as pandas prints them, such as (0, 5]."""
    start, end = tuple(BRACKETS[parameters["closed"]])
    pairs = bounds.to_pylist()
    return pa.array([p and f"{start}{p['left']}, {p['right']}{end}" for p in pairs], TEXT)


PANDAS_TYPES = {"pandas.period": _periods, "pandas.interval": _intervals}
