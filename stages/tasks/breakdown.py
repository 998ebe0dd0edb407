"""Where a model is right and where it is wrong, among the test examples."""

from contextlib import suppress

import numpy as np
from torch import Tensor

from ..errors import GraphmillError
from ..io.times import spelled_time
from ..settings.times import SECOND
from ..storage.artifact import Metadata
from .targets.kinds import Labelled
from .targets.links import Links
from .targets.multiclass import Multiclass
from .targets.regression import Regression

FEWEST_IN_A_BAND = 10
MOST_CLASSES = 12
MOST_RANKED = 100
MOST_PERIODS = 12
FEWEST_IN_A_PERIOD = 50


def degree_bands(degrees: np.ndarray) -> np.ndarray:
    """(n,): the band of each degree. Band 0 holds 0, and band k those from 2^(k−1) to 2^k − 1."""
    return np.frexp(degrees)[1]


def most_common(counts: np.ndarray) -> np.ndarray:
    """The numbers of the `MOST_CLASSES` classes with the highest counts, in ascending order."""
    return np.sort(np.argsort(-counts, kind="stable")[:MOST_CLASSES])


def confusion(target: Labelled | Links, output: Tensor, labels: np.ndarray) -> Metadata | None:
    """The confusion matrix of a multiclass target, with a row for each true class.

    The classes beyond the most common share a last row and column.
    """
    if not isinstance(target, Multiclass):
        return None
    shown = most_common(np.bincount(labels, minlength=target.outputs))
    places = np.full(target.outputs, len(shown))
    places[shown] = np.arange(len(shown))
    size = places.max() + 1
    counts = np.zeros((size, size), int)
    np.add.at(counts, (places[labels], places[target.predict(output)]), 1)
    return {"classes": [target.names[number] for number in shown], "counts": counts.tolist()}


def in_rows(target: Labelled | Links, output: Tensor, labels: np.ndarray) -> Metadata | None:
    """What the score comes to in examples, as the fields of `InRows`."""
    if isinstance(target, Links):
        return None
    if isinstance(target, Regression):
        values = np.exp(labels) if target.logarithm else labels
        return {"typical_error": float(np.median(np.abs(target.predict(output) - values)))}
    if isinstance(target, Multiclass) and target.outputs == 2:
        rarer = int(2 * labels.sum() <= len(labels))
        ranked = min(MOST_RANKED, int((labels == rarer).sum()))
        margins = (output[:, rarer] - output[:, 1 - rarer]).cpu().numpy()
        # Examples that tie for the last places share them, so that their order decides nothing.
        lowest = np.sort(margins)[-ranked]
        above = labels[margins > lowest] == rarer
        tied = labels[margins == lowest] == rarer
        right = above.sum() + (ranked - len(above)) * tied.mean()
        return {"ranked_for": target.names[rarer], "rows": ranked, "right": float(right)}
    hits = (target.predict(output) == labels).reshape(len(labels), -1).all(axis=1)
    return {"rows": len(hits), "right": float(hits.sum())}


def by_degree(
    target: Labelled | Links, output: Tensor, labels: np.ndarray, metric: str, degrees: np.ndarray
) -> list[tuple[int, int, float]]:
    """(band, number of examples, score) for each band of degrees that can be scored."""
    bands = degree_bands(degrees)
    rows = []
    for band in np.flatnonzero(np.bincount(bands) >= FEWEST_IN_A_BAND):
        members = bands == band
        if isinstance(target, Links) and labels[members].min() == labels[members].max():
            continue
        with suppress(GraphmillError):  # a band may lack the variety that the metric needs
            score = target.score(output[members], labels[members], metric)
            rows.append((int(band), int(members.sum()), score))
    return rows


def by_period(
    target: Labelled,
    output: Tensor,
    labels: np.ndarray,
    metric: str,
    times: np.ndarray,
    dated: bool,
) -> list[tuple[str, int, float]]:
    """(first time, number of examples, score) for periods of about equally many examples."""
    count = int(np.clip(len(times) // FEWEST_IN_A_PERIOD, 1, MOST_PERIODS))
    starts = np.unique(np.sort(times)[np.arange(count) * len(times) // count])
    periods = starts.searchsorted(times, "right") - 1
    rows = []
    for period, start in enumerate(starts // SECOND * SECOND if dated else starts):
        members = periods == period
        with suppress(GraphmillError):  # a period may lack the variety that the metric needs
            score = target.score(output[members], labels[members], metric)
            rows.append((spelled_time(start, dated), int(members.sum()), score))
    return rows
