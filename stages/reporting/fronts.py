"""Plots of score against cost, with their Pareto front."""

import numpy as np
from matplotlib.axes import Axes

from .canvas import (
    COLOURS,
    GREY,
    Series,
    leave_room_for_ties,
    log_scale_if_wide,
    nth_series,
    plot,
    score_title,
)
from .entries import Entry
from .leaderboard import Leaderboard

# Each cost's title, and the least value drawn: a logarithmic axis has no place for 0.
COSTS = {
    "seconds": ("seconds per run, with preprocessing", 0.001),
    "megabytes": ("peak memory of training (MB)", 1.0),
}


def undominated(points: np.ndarray) -> np.ndarray:
    """The positions of the (n, 2) costs and scores that beat each cheaper one, cheapest first."""
    order = np.lexsort((-points[:, 1], points[:, 0]))
    scores = points[order, 1]
    best_of_cheaper = np.r_[-np.inf, np.maximum.accumulate(scores[:-1])]
    return order[scores > best_of_cheaper]


@plot
def of_entries(axes: Axes, board: Leaderboard, cost: str) -> list[Series]:
    """The entries' validation scores against a cost. Test scores would invite a choice by them."""
    title, least = COSTS[cost]
    costs = [max(getattr(entry, cost), least) for entry in board.ranked]
    scores = [100 * entry.spread("validation").mean for entry in board.ranked]
    points = np.column_stack([costs, scores])
    front = undominated(points)
    # Scores far behind the rest go on one line at the bottom, or they would squeeze the others.
    low, high = board.score_range("validation")
    far = points[:, 1] < low
    floor = low - max(1.0, (high - low) / 4)
    for x, score in points[far]:
        axes.annotate(f"{score:.0f}", (x, floor), (0, 13), textcoords="offset points", ha="center")
    points[far, 1] = floor
    axes.step(*points[front].T, where="post", color=COLOURS[0], lw=1.2)
    # The front is drawn last, and within each kind the best, so that they lie on top.
    order = sorted(range(len(points)), key=lambda number: (number in front, -number))
    for layer, number in enumerate(order):
        shape = "s" if board.ranked[number].ignores_edges else "o"
        if far[number]:
            shape = "v"
        _badge(axes, points[number], number + 1, shape, number in front, zorder=3 + 2 * layer)
    axes.margins(0.08)
    leave_room_for_ties(axes, board, "validation")
    log_scale_if_wide(axes, "x")
    axes.set(xlabel=title, ylabel=score_title(board, "validation"))
    return []


def _badge(axes: Axes, place: np.ndarray, rank: int, shape: str, filled: bool, zorder: int) -> None:
    """Draw a marker with a rank written in it."""
    fill = COLOURS[0] if filled else "white"
    ink = "white" if filled else "black"
    rim = "white" if filled else GREY
    size = 20 if shape == "v" else 15
    height = "baseline" if shape == "v" else "center_baseline"
    axes.plot(*place, shape, ms=size, mfc=fill, mec=rim, zorder=zorder)
    x, y = place
    axes.text(x, y, str(rank), color=ink, size=8.5, ha="center", va=height, zorder=zorder + 1)


@plot
def of_designs(axes: Axes, board: Leaderboard, entry: Entry) -> list[Series]:
    """The score against the inference time, for the designs that the first search tried."""
    search = entry.searches[0]
    designs = [design for design in search.designs if design.score is not None]
    milliseconds = 1000 * np.array([design.inference_seconds for design in designs])
    scores = 100 * np.array([design.score for design in designs])
    points = np.column_stack([milliseconds, scores])
    methods = np.array([f"{design.model}, {design.sampler}" for design in designs])
    axes.step(*points[undominated(points)].T, where="post", color=GREY, lw=1)
    legend = [
        nth_series(number, method) for number, method in enumerate(np.unique(methods).tolist())
    ]
    for series in legend:
        axes.plot(*points[methods == series.text].T, **series.points(6))
    won = [design.won for design in designs]
    axes.plot(*points[won].T, "o", ms=13, mfc="none", mec="black")
    if limit := search.goal.min_score:
        axes.axhline(100 * limit, color="black", linestyle=":")
    if limit := search.goal.max_inference_seconds:
        axes.axvline(1000 * limit, color="black", linestyle=":")
    axes.margins(0.08)
    leave_room_for_ties(axes, board, "validation")
    log_scale_if_wide(axes, "x")
    title = "milliseconds to predict for the whole graph"
    axes.set(xlabel=title, ylabel=score_title(board, "validation"))
    return legend
