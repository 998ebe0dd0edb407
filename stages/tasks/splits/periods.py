"""The first and last timestamp of each part of a temporal split, as text for the report."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ...graph.record import PARTS, Role
from ...io.times import time_column, unix_unit
from ...settings.times import DAY, SECOND


def periods(times: np.ndarray, roles: np.ndarray, dated: bool) -> dict[str, tuple[str, str]]:
    """Format the edges' periods. `times` are days since 1970 if `dated`, else as in the file."""
    ends = np.ravel([[times[roles == role].min(), times[roles == role].max()] for role in PARTS])
    if unit := DAY if dated else unix_unit(ends):
        return format_periods(PARTS, time_column((ends * unit / SECOND).round() * SECOND, True))
    return format_periods(PARTS, pa.array([np.format_float_positional(e, trim="-") for e in ends]))


def format_periods(parts: Iterable[Role], ends: pa.Array) -> dict[str, tuple[str, str]]:
    """Format `ends`, which holds the first and the last timestamp of each part in turn."""
    if pa.types.is_timestamp(ends.type):
        ends = ends.cast(pa.timestamp("s"), safe=False)
    texts = ends.cast(pa.string()).to_pylist()
    return {role.name.lower(): (texts[2 * n], texts[2 * n + 1]) for n, role in enumerate(parts)}
