"""The report's figures, as SVG text. A configuration is marked by its rank on the leaderboard."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from graphmill.reporting.results import Board, Entry

# Okabe and Ito's palette without its yellow, which is too pale for a line.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BASELINE_COLOUR = "#777777"
DASHES = ("-", "--", ":", "-.")
METRIC_NAMES = {
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC AUC",
    "r2": "R²",
    "average_precision": "average precision",
    "hits": "Hits@k",
    "hit_rate": "hit rate",
    "mrr": "MRR",
    "ndcg": "NDCG",
    "nmi": "clustering NMI",
    "coauthor_auc": "co-author AUC",
    "venue_recall": "venue recall@3",
}
MOST_CURVES = 7
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "graphmill",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
}


def colours(boards: list[Board]) -> dict[str, str]:
    """A colour for each model, the same throughout a report."""
    entries = [entry for board in boards for entry in board.entries]
    models = sorted({entry.model for entry in entries if not entry.baseline})
    coloured = {model: COLOURS[number % len(COLOURS)] for number, model in enumerate(models)}
    return {entry.model: coloured.get(entry.model, BASELINE_COLOUR) for entry in entries}


@matplotlib.rc_context(STYLE)
def score_against_time(board: Board, colour: dict[str, str]) -> str:
    figure = Figure((8.6, 3.4), layout="constrained")
    axes = figure.subplots()
    # The best is drawn last, so that it lies on top.
    for rank, entry in reversed(list(enumerate(board.scored, 1))):
        seconds = entry.spread("train_seconds").mean + entry.spread("preprocess_seconds").mean
        score, deviation = entry.spread(board.judged)
        point, layer = (seconds, 100 * score), 2 * (len(board.scored) - rank) + 3
        marker: Any = {"color": colour[entry.model], "marker": "o", "ms": 14, "mec": "white"}
        axes.errorbar(*point, 100 * (deviation or 0), elinewidth=1, zorder=layer, **marker)
        text: Any = {"ha": "center", "va": "center_baseline", "color": "white", "weight": "bold"}
        axes.text(*point, str(rank), size=7.5, zorder=layer + 1, **text)
    _logarithmic(axes)
    metric = METRIC_NAMES[board.problem["metric"]]
    axes.set(
        xlabel="seconds per run, preprocessing included", ylabel=f"{board.judged} {metric} (%)"
    )
    axes.margins(0.08)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def learning_curves(board: Board, colour: dict[str, str]) -> str:
    """The first finished seed of the leading configurations, and of the best baseline."""
    figure = Figure((8.6, 3.9), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    ranked = [pair for pair in enumerate(board.scored, 1) if not pair[1].classical]
    baseline = [pair for pair in ranked if pair[1].baseline][:1]
    shown: list[Entry] = []
    for rank, entry in dict(ranked[:MOST_CURVES] + baseline).items():
        dashes = DASHES[sum(other.model == entry.model for other in shown) % len(DASHES)]
        line: Any = {"color": colour[entry.model], "linestyle": dashes, "linewidth": 1.1}
        curves = entry.run.finished[0].curves
        epochs = np.arange(1, len(curves["train_loss"]) + 1)
        line["marker"] = "o" if len(epochs) == 1 else None
        losses.plot(epochs, curves["train_loss"], **line)
        scores.plot(
            epochs, 100 * curves["validation_score"], label=f"{rank}. {entry.label}", **line
        )
        shown.append(entry)
    metric = METRIC_NAMES[board.problem["metric"]]
    losses.set(xlabel="epoch", ylabel="training loss")
    scores.set(xlabel="epoch", ylabel=f"validation {metric} (%)")
    for axes in (losses, scores):
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    return _svg(figure)


@matplotlib.rc_context(STYLE)
def batch_growth(board: Board) -> str:
    """The input rows of a small batch against the depth, for each sampler's best entry."""
    figure = Figure((8.6, 3.9), layout="constrained")
    linear, logarithmic = figure.subplots(1, 2)
    best = {entry.sampler: entry for _, entry in reversed(board.sampled)}
    for number, (sampler, entry) in enumerate(sorted(best.items())):
        sizes = entry.records[0]["growth"]
        line: Any = {"color": COLOURS[number % len(COLOURS)], "marker": "o", "ms": 3}
        line["linestyle"] = DASHES[number // len(COLOURS) % len(DASHES)]
        linear.plot(range(1, len(sizes) + 1), sizes, label=sampler, **line)
        logarithmic.plot(range(1, len(sizes) + 1), sizes, **line)
    linear.set(xlabel="depth", ylabel="input rows")
    logarithmic.set(xlabel="depth", ylabel="input rows, logarithmic", yscale="log")
    logarithmic.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    logarithmic.yaxis.set_minor_formatter(NullFormatter())
    figure.legend(loc="outside lower center", ncols=6, frameon=False, fontsize=8)
    return _svg(figure)


def _logarithmic(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return text.getvalue()[text.getvalue().index("<svg") :]
