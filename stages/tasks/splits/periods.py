"""The first and the last time of each part of a split by time, as a report shows them."""

import numpy as np

from graphmill.graph.record import PARTS

DAY = 86_400
# Plain numbers in this range are taken for Unix times, from 1973 to 2096.
UNIX_SECONDS = (1e8, 4e9)


def periods(times: np.ndarray, roles: np.ndarray, dated: bool) -> dict[str, tuple[str, str]]:
    """`times` (k,) are days since 1970 if `dated`, and else the source's own numbers."""
    bounds = np.array([[times[roles == role].min(), times[roles == role].max()] for role in PARTS])
    seconds = bounds * DAY if dated else _unix_seconds(bounds)
    if seconds is None:
        shown = [[np.format_float_positional(time, trim="-") for time in row] for row in bounds]
    else:
        moments = seconds.round().astype("datetime64[s]")
        unit = "s" if (seconds.round() % DAY).any() else "D"
        shown = np.char.replace(
            moments.astype(f"datetime64[{unit}]").astype(str), "T", " "
        ).tolist()
    return {role.name.lower(): (row[0], row[1]) for role, row in zip(PARTS, shown, strict=True)}


def _unix_seconds(numbers: np.ndarray) -> np.ndarray | None:
    """The numbers as Unix seconds, or None if no usual unit makes plausible dates of them."""
    for per_second in (1, 1e3, 1e6, 1e9):
        seconds = numbers / per_second
        if UNIX_SECONDS[0] <= seconds.min() and seconds.max() <= UNIX_SECONDS[1]:
            return seconds
    return None
