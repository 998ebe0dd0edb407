"""How a report spells metrics and numbers."""

from .entries import Entry, Selection
from .statistics import Spread

METRIC_NAMES = {
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "roc_auc": "ROC AUC",
    "r2": "R²",
    "log_r2": "R² of the logarithm",
    "plain_r2": "plain R²",
    "mae": "mean absolute error",
    "average_precision": "average precision",
    "hits": "Hits@k",
    "recall": "recall",
    "precision": "precision",
    "hit_rate": "hit rate",
    "mrr": "MRR",
    "ndcg": "NDCG",
    "nmi": "clustering NMI",
    "coauthor_auc": "co-author AUC",
    "venue_recall": "venue recall@3",
    "unique": "unique graphs",
    "confused_pairs": "pairs confused",
    "pairs_beyond_wl": "pairs told apart beyond 1-WL",
}
# The further scores that are counts or amounts, and not shares.
AMOUNTS = ("confused_pairs", "pairs_beyond_wl", "mae")


def points(fraction: float) -> str:
    """A fraction in per cent, without the sign."""
    return f"{100 * fraction:.1f}"


def score_of(scored: Entry | Selection, column: str) -> str:
    """The mean of a column of results.csv, in per cent."""
    return f"{points(scored.spread(column).mean)} %"


def percent(spread: Spread) -> str:
    """The mean ± the standard deviation in per cent, without the sign."""
    deviation = "" if spread.deviation is None else f" ± {points(spread.deviation)}"
    return points(spread.mean) + deviation


def interval(spread: Spread) -> tuple[float, float] | None:
    """The confidence interval in per cent. It ends at 100, and for a positive mean at 0."""
    if spread.margin is None:
        return None
    low = 100 * (spread.mean - spread.margin)
    high = 100 * (spread.mean + spread.margin)
    if spread.mean >= 0:
        low = max(low, 0.0)
    return low, min(high, 100.0)


def figure(value: float) -> str:
    """About three significant digits, and never an exponent."""
    size = abs(value)
    if size >= 100 or not size % 1:
        digits = 0
    elif size >= 10:
        digits = 1
    else:
        digits = 2 if size >= 0.1 else 3
    return f"{value:,.{digits}f}"


def counted(number: int, noun: str) -> str:
    """The number with the noun, in the plural unless it is 1."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"
