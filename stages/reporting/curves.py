"""Line plots: against the epoch, the depth and the degree."""

from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from graphmill.reporting.canvas import DASHES, GREY, Key, key, logarithmic, plot, score_title
from graphmill.reporting.entries import Entry
from graphmill.reporting.leaderboard import Leaderboard

MOST_EPOCHS_DRAWN = 250


def _leaders(board: Leaderboard) -> Iterator[tuple[Key, Entry]]:
    """The leaders, each with the style that it has in every plot."""
    for number, (rank, entry) in enumerate(board.leaders):
        series = key(number, f"{rank}. {entry.label}")._replace(dashes=DASHES[number % len(DASHES)])
        if entry.baseline:
            series = series._replace(colour=GREY, marker="s")
        yield series, entry


@plot
def learning(axes: Axes, board: Leaderboard, curve: str) -> list[Key]:
    """A loss or a score against the epoch, for the first finished seed of each leader."""
    networks = [(series, entry) for series, entry in _leaders(board) if not entry.classical]
    scored = curve == "validation_score"
    for series, entry in networks:
        values = entry.first_seed.curves[curve] * (100 if scored else 1)
        epochs = np.unique(np.linspace(0, len(values) - 1, MOST_EPOCHS_DRAWN).astype(int))
        axes.plot(epochs + 1, values[epochs], markevery=[-1], **series.line)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="epoch", ylabel=score_title(board, "validation") if scored else "training loss")
    return [series for series, _ in networks]


def degree_scores(entry: Entry) -> dict[int, float]:
    """The mean test score in each band of degrees. A seed weighs by its examples in the band."""
    sums: dict[int, np.ndarray] = {}
    for seed in entry.run.finished:
        for band, count, score in seed.metadata.breakdown.by_degree:
            sums[band] = sums.get(band, 0) + np.array([count * score, count])
    return {band: total / count for band, (total, count) in sorted(sums.items())}


@plot
def against_degree(axes: Axes, board: Leaderboard) -> list[Key]:
    bands: set[int] = set()
    for series, entry in _leaders(board):
        scores = degree_scores(entry)
        axes.plot(list(scores), [100 * score for score in scores.values()], **series.line)
        bands |= scores.keys()
    ticks = sorted(bands)[:: 1 + len(bands) // 10]
    axes.set_xticks(ticks, [f"{2 ** (band - 1):,}+" if band > 1 else str(band) for band in ticks])
    ends = "the smaller degree of the two ends" if board.unit == "edges" else "degree"
    axes.set(xlabel=ends, ylabel=score_title(board, "test"))
    return [series for series, _ in _leaders(board)]


@plot
def against_depth(axes: Axes, board: Leaderboard, column: str) -> list[Key]:
    scored = column != "embedding_spread"
    legend = _keys(board.by_depth)
    for series, entries in zip(legend, board.by_depth.values(), strict=True):
        means = [entry.spread(column).mean * (100 if scored else 1) for entry in entries.values()]
        axes.plot(list(entries), means, **series.line)
    title = score_title(board, column) if scored else "embedding spread"
    axes.set(xlabel="depth", ylabel=title, xscale="log")
    ticks = sorted({depth for entries in board.by_depth.values() for depth in entries})
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()
    return legend


@plot
def batch_growth(axes: Axes, board: Leaderboard) -> list[Key]:
    """The input rows of a small batch against the depth, for each sampler's best entry."""
    best = {entry.sampler: entry for _, entry in reversed(board.sampled)}
    legend = _keys(sorted(best))
    for series in legend:
        sizes = best[series.text].run.seeds[0].metadata.growth
        axes.plot(range(1, len(sizes) + 1), sizes, **series.line)
    logarithmic(axes, "y")
    axes.set(xlabel="depth", ylabel="input rows")
    return legend


def _keys(names: Iterable[str]) -> list[Key]:
    return [key(number, name) for number, name in enumerate(names)]
