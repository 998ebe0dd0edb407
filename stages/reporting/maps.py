"""Plots of embeddings in a plane."""

from itertools import pairwise

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex

from ..graph.record import Role
from .canvas import COLOURS, Series, nth_series, plot
from .entries import Entry
from .leaderboard import Leaderboard

VALUE_GROUPS = 5
PALE = "#bbbbbb"

# Each series with the mask of its points.
Groups = list[tuple[Series, np.ndarray]]


def entry_with_sample(board: Leaderboard) -> Entry | None:
    """The best entry that `of_sample` can draw."""
    return next((entry for entry in board.ranked if entry.first_seed.map), None)


def entry_with_small_graph(board: Leaderboard) -> Entry | None:
    """The best entry that reads the edges and that `of_small_graph` can draw."""
    entries = (entry for entry in board.ranked if not entry.ignores_edges)
    return next((entry for entry in entries if entry.first_seed.picture), None)


@plot
def of_sample(axes: Axes, board: Leaderboard, entry: Entry) -> list[Series]:
    """A sample of the validation embeddings, coloured by their labels."""
    places = entry.first_seed.map["places"]
    labels = entry.first_seed.map.get("labels")
    _hide_axes(axes)
    if labels is None:
        axes.plot(*places.T, ".", color=COLOURS[0], ms=4, alpha=0.6)
        return []
    groups = _by_value(board, labels) if labels.dtype.kind == "f" else _by_class(board, labels)
    for series, members in groups:
        axes.plot(*places[members].T, alpha=0.75, mew=0, **series.points(4.5))
    return [series for series, _ in groups]


@plot
def of_small_graph(axes: Axes, board: Leaderboard, entry: Entry, moment: str) -> list[Series]:
    """All nodes and edges of a small graph. `moment` is `untrained` or `trained`."""
    picture = entry.first_seed.picture
    places = picture[moment]
    groups = _by_class(board, picture["classes"])
    axes.add_collection(LineCollection(list(places[picture["edges"]]), colors="#dddddd", lw=0.5))
    for series, members in groups:
        axes.plot(*places[members].T, mec="white", **series.points(8))
    training = picture["roles"] == Role.TRAIN
    axes.plot(*places[training].T, "o", ms=12, mfc="none", mec="black")
    _hide_axes(axes)
    return [series for series, _ in groups]


def _hide_axes(axes: Axes) -> None:
    axes.set_axis_off()
    axes.set_position((0, 0, 1, 1))


def _by_class(board: Leaderboard, labels: np.ndarray) -> Groups:
    shown = board.description.balance
    groups = [
        (nth_series(place, row.name), labels == row.number) for place, row in enumerate(shown)
    ]
    rest = ~np.isin(labels, [row.number for row in shown])
    return [(Series("other", PALE), rest), *groups] if rest.any() else groups


def _by_value(board: Leaderboard, labels: np.ndarray) -> Groups:
    """Ranges of a numeric label that hold about as many points each, in its own units."""
    ends = np.unique(np.quantile(labels, np.linspace(0, 1, VALUE_GROUPS + 1)))
    numbers = np.digitize(labels, ends[1:-1])
    if board.description.logarithm:
        ends = np.exp(ends)
    groups = []
    for number, (low, high) in enumerate(pairwise(ends)):
        # Stops short of the scale's yellow end, which is too pale.
        shade = to_hex(colormaps["viridis"](number / (VALUE_GROUPS - 0.5)))
        groups.append((Series(f"{low:.3g} to {high:.3g}", shade), numbers == number))
    return groups
