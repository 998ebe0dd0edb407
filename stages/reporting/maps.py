"""Plots of embeddings in a plane."""

from itertools import pairwise

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex

from graphmill.graph.record import Role
from graphmill.reporting.canvas import COLOURS, Key, key, plot
from graphmill.reporting.entries import Entry
from graphmill.reporting.leaderboard import Leaderboard

VALUE_GROUPS = 5
PALE = "#bbbbbb"

Groups = list[tuple[Key, np.ndarray]]


@plot
def of_sample(axes: Axes, board: Leaderboard, entry: Entry) -> list[Key]:
    """A sample of the validation embeddings, coloured by their labels."""
    places = entry.first_seed.map["places"]
    labels = entry.first_seed.map.get("labels")
    _fill(axes)
    if labels is None:
        axes.plot(*places.T, ".", color=COLOURS[0], ms=4, alpha=0.6)
        return []
    groups = _by_value(labels) if labels.dtype.kind == "f" else _by_class(board, labels)
    for series, members in groups:
        axes.plot(*places[members].T, alpha=0.75, mew=0, **series.points(4.5))
    return [series for series, _ in groups]


@plot
def of_small_graph(axes: Axes, board: Leaderboard, entry: Entry, moment: str) -> list[Key]:
    """All nodes and edges of a small graph. `moment` is `untrained` or `trained`."""
    picture = entry.first_seed.picture
    places = picture[moment]
    groups = _by_class(board, picture["classes"])
    axes.add_collection(LineCollection(list(places[picture["edges"]]), colors="#dddddd", lw=0.5))
    for series, members in groups:
        axes.plot(*places[members].T, mec="white", **series.points(8))
    axes.plot(*places[picture["roles"] == Role.TRAIN].T, "o", ms=12, mfc="none", mec="black")
    _fill(axes)
    return [series for series, _ in groups]


def _fill(axes: Axes) -> None:
    axes.set_axis_off()
    axes.set_position((0, 0, 1, 1))


def _by_class(board: Leaderboard, labels: np.ndarray) -> Groups:
    shown = board.description.balance
    groups = [(key(place, row.name), labels == row.number) for place, row in enumerate(shown)]
    rest = ~np.isin(labels, [row.number for row in shown])
    return [(Key("other", PALE), rest), *groups] if rest.any() else groups


def _by_value(labels: np.ndarray) -> Groups:
    ends = np.unique(np.quantile(labels, np.linspace(0, 1, VALUE_GROUPS + 1)))
    groups = np.digitize(labels, ends[1:-1])
    shades = colormaps["viridis"]
    return [
        (Key(f"{low:.3g} to {high:.3g}", to_hex(shades(n / (VALUE_GROUPS - 0.5)))), groups == n)
        for n, (low, high) in enumerate(pairwise(ends))
    ]
