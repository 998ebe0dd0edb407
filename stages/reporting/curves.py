"""Line plots: against the epoch, the depth, the degree and the period."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .canvas import (
    DASHES,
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

MOST_LEADERS = 5
MOST_EPOCHS_DRAWN = 250

Group = TypeVar("Group", int, str)


def leaders(board: Leaderboard) -> list[Entry]:
    """The entries to draw: the first few, and the best that ignores the edges."""
    baselines = [entry for entry in board.ranked if entry.ignores_edges]
    return list(dict.fromkeys(board.ranked[:MOST_LEADERS] + baselines[:1]))


def _styled_leaders(board: Leaderboard) -> Iterator[tuple[Series, Entry]]:
    """The leaders, each with the style that it has in every plot."""
    for number, entry in enumerate(leaders(board)):
        series = nth_series(number, f"{board.rank(entry)}. {entry.label}")
        series = series._replace(dashes=DASHES[number % len(DASHES)])
        if entry.ignores_edges:
            series = series._replace(colour=GREY, marker="s")
        yield series, entry


@plot
def learning(axes: Axes, board: Leaderboard, curve: str) -> list[Series]:
    """A loss or a score against the epoch, for the first finished seed of each leader."""
    networks = [(series, entry) for series, entry in _styled_leaders(board) if not entry.classical]
    scored = curve == "validation_score"
    for series, entry in networks:
        values = entry.first_seed.curves[curve] * (100 if scored else 1)
        epochs = np.unique(np.linspace(0, len(values) - 1, MOST_EPOCHS_DRAWN).astype(int))
        axes.plot(epochs + 1, values[epochs], markevery=[-1], **series.line)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="epoch", ylabel=score_title(board, "validation") if scored else "training loss")
    return [series for series, _ in networks]


def degree_scores(entry: Entry) -> dict[int, float]:
    """The mean test score in each band of degrees."""
    seeds = [seed.metadata.breakdown.by_degree for seed in entry.run.finished]
    return dict(sorted(_pooled(seeds).items()))


def period_scores(entry: Entry) -> dict[str, float]:
    """The mean test score in each period, by its first time."""
    return _pooled([seed.metadata.breakdown.by_period for seed in entry.run.finished])


def _pooled(seeds: list[list[tuple[Group, int, float]]]) -> dict[Group, float]:
    """Each seed has groups with their examples and scores, and weighs by those examples."""
    weighted: defaultdict[Group, float] = defaultdict(float)
    examples: defaultdict[Group, int] = defaultdict(int)
    for group, count, score in chain(*seeds):
        weighted[group] += count * score
        examples[group] += count
    return {group: weighted[group] / examples[group] for group in examples}


@plot
def against_period(axes: Axes, board: Leaderboard) -> list[Series]:
    """The leaders' test scores in each period of a forecast."""
    periods = list(period_scores(board.winner))
    for series, entry in _styled_leaders(board):
        scores = period_scores(entry)
        axes.plot([100 * scores.get(period, np.nan) for period in periods], **series.line)
    days = [period.partition(" ")[0] for period in periods]
    names = days if len(set(days)) == len(days) else periods
    ticks = np.unique(np.linspace(0, len(periods) - 1, 3 if names is days else 2).astype(int))
    axes.set_xticks(ticks, [names[tick] for tick in ticks])
    axes.margins(x=0.15 if names is days else 0.3)
    leave_room_for_ties(axes, board, "test")
    axes.set(xlabel="start of the period", ylabel=score_title(board, "test"))
    return [series for series, _ in _styled_leaders(board)]


@plot
def against_degree(axes: Axes, board: Leaderboard) -> list[Series]:
    """The leaders' test scores in each band of degrees."""
    bands: set[int] = set()
    for series, entry in _styled_leaders(board):
        scores = degree_scores(entry)
        axes.plot(list(scores), [100 * score for score in scores.values()], **series.line)
        bands |= scores.keys()
    ticks = sorted(bands)[:: 1 + len(bands) // 10]
    axes.set_xticks(ticks, [f"{2 ** (band - 1):,}+" if band > 1 else str(band) for band in ticks])
    ends = "the smaller degree of the two ends" if board.unit == "edges" else "degree"
    leave_room_for_ties(axes, board, "test")
    axes.set(xlabel=ends, ylabel=score_title(board, "test"))
    return [series for series, _ in _styled_leaders(board)]


def by_depth(board: Leaderboard) -> dict[str, dict[int, Entry]]:
    """The groups of three or more entries that differ in their depth alone."""
    groups: defaultdict[str, dict[int, Entry]] = defaultdict(dict)
    for entry in board.ranked:
        if depth := entry.run.provenance["settings"]["model"]["settings"].get("depth"):
            others = [word for word in entry.variant.split() if not word.startswith("depth=")]
            name = replace(entry, variant=" ".join(others), chosen="").label
            groups[name][depth] = entry
    return {
        name: dict(sorted(entries.items()))
        for name, entries in sorted(groups.items())
        if len(entries) > 2
    }


@plot
def against_depth(axes: Axes, board: Leaderboard, column: str) -> list[Series]:
    """`column` is `validation`, `test` or `embedding_spread`."""
    scored = column != "embedding_spread"
    groups = by_depth(board)
    legend = _legend(groups)
    for series, entries in zip(legend, groups.values(), strict=True):
        means = [entry.spread(column).mean * (100 if scored else 1) for entry in entries.values()]
        axes.plot(list(entries), means, **series.line)
    if scored:
        leave_room_for_ties(axes, board, column)
    title = score_title(board, column) if scored else "embedding spread"
    axes.set(xlabel="depth", ylabel=title, xscale="log")
    ticks = sorted({depth for entries in groups.values() for depth in entries})
    axes.set_xticks(ticks, list(map(str, ticks)))
    axes.minorticks_off()
    return legend


@plot
def batch_growth(axes: Axes, board: Leaderboard) -> list[Series]:
    """The input rows of a small batch against the depth, for each sampler's best entry."""
    best = {entry.sampler: entry for entry in reversed(board.sampled)}
    legend = _legend(sorted(best))
    for series in legend:
        sizes = best[series.text].run.seeds[0].metadata.growth
        axes.plot(range(1, len(sizes) + 1), sizes, **series.line)
    log_scale_if_wide(axes, "y")
    axes.set(xlabel="depth", ylabel="input rows")
    return legend


def _legend(names: Iterable[str]) -> list[Series]:
    return [nth_series(number, name) for number, name in enumerate(names)]
