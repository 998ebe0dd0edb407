"""From the measurements of one case to its row of the table."""

from statistics import geometric_mean, median
from typing import Any

import numpy as np

Row = dict[str, Any]
Rows = list[Row]


def _grouped(rows: Rows, *keys: str) -> list[Rows]:
    groups: dict[tuple[Any, ...], Rows] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in ("dataset", "width", *keys)), []).append(row)
    return list(groups.values())


def require_agreement(ours: Rows, peers: Rows, tolerance: float) -> None:
    for own, *others in _grouped(ours + peers):
        for row in others:
            message = "{case}: {way}".format(**row)
            np.testing.assert_allclose(own["check"], row["check"], tolerance, err_msg=message)


def medians(rows: Rows) -> Rows:
    """One row for each way on each part, over the rounds."""
    return [
        {key: value for key, value in rounds[0].items() if key != "check"}
        | {cost: median(row[cost] for row in rounds) for cost in ("ms", "extra_mb")}
        for rounds in _grouped(rows, "way")
    ]


def fastest(rows: Rows) -> Rows:
    """For each part."""
    return [min(ways, key=lambda row: row["ms"]) for ways in _grouped(rows)]


def compared(ours: Rows, peers: Rows) -> Row:
    """Geometric means over the parts, and the ratio on the weakest."""
    case = ours[0]["case"]
    leaders = fastest(peers)
    peer_ms, ours_ms = (geometric_mean(row["ms"] for row in rows) for rows in (leaders, ours))
    names = " or ".join(sorted({row["way"].partition(",")[0] for row in leaders}))
    ratio = peer_ms / ours_ms
    lowest = min(peer["ms"] / own["ms"] for peer, own in zip(leaders, ours, strict=True))
    print(
        f"{case:24} {names:14} {peer_ms:9.2f} {ours_ms:9.2f} {ratio:6.2f} {lowest:6.2f}", flush=True
    )
    times = {"peer_ms": peer_ms, "ours_ms": ours_ms}
    return {"case": case, "peer": names} | times | {"ratio": ratio, "lowest_ratio": lowest}
