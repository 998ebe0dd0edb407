"""What the report's plots share: their size, their colours and their conversion to SVG.

A plot is as wide as a phone, and a page sets several side by side. Its legend is left to the page,
where users' names wrap and stay text.
"""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from . import chance
from .leaderboard import Leaderboard

# Okabe and Ito's palette without its yellow, which is too pale for a line.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#767676"
# Each round through the colours takes the next shape, so no two series look alike.
SHAPES = {"o": "●", "s": "■", "^": "▲", "D": "◆"}
DASHES = ("-", "--", ":", "-.")
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "graphmill",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
}

P = ParamSpec("P")


class Series(NamedTuple):
    """How a line or a set of points is drawn. `text` is its name in the legend."""

    text: str
    colour: str
    marker: str = "o"
    dashes: str = "-"

    @property
    def symbol(self) -> str:
        return SHAPES[self.marker]

    def points(self, size: float) -> dict[str, Any]:
        """The arguments of `Axes.plot` for markers alone."""
        return {"color": self.colour, "marker": self.marker, "ms": size, "linestyle": ""}

    @property
    def line(self) -> dict[str, Any]:
        """The arguments of `Axes.plot` for markers joined by a line."""
        return self.points(4) | {"linestyle": self.dashes, "linewidth": 1.3}


class Plot(NamedTuple):
    """A drawing, and the legend that the page sets below it."""

    svg: str
    legend: list[Series]


def nth_series(number: int, text: str) -> Series:
    """A plot's series with that number, counted from 0."""
    cycle, colour = divmod(number, len(COLOURS))
    marker = list(SHAPES)[cycle % len(SHAPES)]
    return Series(text, COLOURS[colour], marker, DASHES[cycle % len(DASHES)])


def plot(draw: Callable[Concatenate[Axes, P], list[Series]]) -> Callable[P, Plot]:
    """Turn a function that draws on axes and returns its legend into one that returns a `Plot`."""

    @wraps(draw)
    def drawn(*arguments: P.args, **keywords: P.kwargs) -> Plot:
        with matplotlib.rc_context(STYLE):
            figure = Figure((4.8, 3.3))
            # Fixed margins take a third of the time that fitted ones do.
            axes = figure.add_axes((0.15, 0.15, 0.8, 0.82))
            legend = draw(axes, *arguments, **keywords)
            file = io.StringIO()
            no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure.savefig(file, format="svg", metadata=no_metadata)
        svg = file.getvalue()
        return Plot(svg[svg.index("<svg") :], legend)

    return drawn


def log_scale_if_wide(axes: Axes, which: str) -> None:
    """Give the `x` or `y` axis a log scale if its range is wide. Call it after drawing."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if high / low > 4:
        steps = (1, 2, 5) if high / low < 100 else (1,)
        axis.set_major_locator(LogLocator(subs=steps))
    else:
        axes.set(**{f"{which}scale": "linear"})
        axis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_locator(NullLocator())


def leave_room_for_ties(axes: Axes, board: Leaderboard, part: str) -> None:
    """Widen the axis of scores, so that a tie takes up no more than a quarter of it."""
    low, high = axes.get_ylim()
    missing = 4 * 100 * chance.tie(board, part) - (high - low)
    if missing > 0:
        above = min(missing / 2, max(0.0, 102 - high))
        axes.set_ylim(low - (missing - above), high + above)


def score_title(board: Leaderboard, column: str) -> str:
    """The title of an axis that shows the `validation` or the `test` score."""
    return f"{column} {board.metric_name} (%)"
