"""Error analysis of the test predictions: confusion matrix, and scores by degree and by period."""

from contextlib import suppress

import numpy as np
from torch import Tensor

from ..errors import GraphmillError
from ..io.times import format_time
from ..settings.times import SECOND
from ..storage.artifact import Metadata
from .targets.classification import Links, Multiclass
from .targets.kinds import LabelledTarget
from .targets.regression import Regression

MIN_BAND_SIZE = 10
MAX_CLASSES = 12
MAX_RANKED = 100
MAX_PERIODS = 12
MIN_PERIOD_SIZE = 50


def degree_bands(degrees: np.ndarray) -> np.ndarray:
    """Bin degrees by powers of two: band 0 holds degree 0, and band k holds 2^(k−1) to 2^k − 1."""
    return np.frexp(degrees)[1]


def most_common(counts: np.ndarray) -> np.ndarray:
    """Return the indices of the `MAX_CLASSES` most frequent classes, in ascending order."""
    return np.sort(np.argsort(-counts, kind="stable")[:MAX_CLASSES])


def confusion(
    target: LabelledTarget | Links, output: Tensor, labels: np.ndarray
) -> Metadata | None:
    """Return a confusion matrix with true classes as rows. The last row pools rare classes."""
    if not isinstance(target, Multiclass):
        return None
    classes = most_common(np.bincount(labels, minlength=target.outputs))
    index = np.full(target.outputs, len(classes))
    index[classes] = np.arange(len(classes))
    size = index.max() + 1
    counts = np.zeros((size, size), int)
    np.add.at(counts, (index[labels], index[target.predict(output)]), 1)
    return {"classes": [target.names[number] for number in classes], "counts": counts.tolist()}


def score_as_count(
    target: LabelledTarget | Links, output: Tensor, labels: np.ndarray
) -> Metadata | None:
    """Express the test result as a count or in the label's units, for a `ConcreteScore`.

    That is the median absolute error of a regression, the precision at k for the minority of two
    classes, or else the number of correct predictions.
    """
    if isinstance(target, Links):
        return None
    if isinstance(target, Regression):
        values = np.exp(labels) if target.logarithm else labels
        return {"median_absolute_error": float(np.median(np.abs(target.predict(output) - values)))}
    if isinstance(target, Multiclass) and target.outputs == 2:
        rarer = int(2 * labels.sum() <= len(labels))
        ranked = min(MAX_RANKED, int((labels == rarer).sum()))
        margins = (output[:, rarer] - output[:, 1 - rarer]).cpu().numpy()
        # Examples that tie at the cut-off count in proportion, so that their order does not matter.
        lowest = np.sort(margins)[-ranked]
        above = labels[margins > lowest] == rarer
        tied = labels[margins == lowest] == rarer
        correct = above.sum() + (ranked - len(above)) * tied.mean()
        return {
            "positive_class": target.names[rarer],
            "n_examples": ranked,
            "n_correct": float(correct),
        }
    hits = (target.predict(output) == labels).reshape(len(labels), -1).all(axis=1)
    return {"n_examples": len(hits), "n_correct": float(hits.sum())}


def by_degree(
    target: LabelledTarget | Links,
    output: Tensor,
    labels: np.ndarray,
    metric: str,
    degrees: np.ndarray,
) -> list[tuple[int, int, float]]:
    """Return (band, number of examples, score) for each band of degrees that can be scored."""
    bands = degree_bands(degrees)
    rows = []
    for band in np.flatnonzero(np.bincount(bands) >= MIN_BAND_SIZE):
        mask = bands == band
        if isinstance(target, Links) and labels[mask].min() == labels[mask].max():
            continue
        with suppress(GraphmillError):  # the metric is undefined if all labels are equal
            score = target.score(output[mask], labels[mask], metric)
            rows.append((int(band), int(mask.sum()), score))
    return rows


def by_period(
    target: LabelledTarget,
    output: Tensor,
    labels: np.ndarray,
    metric: str,
    times: np.ndarray,
    dated: bool,
) -> list[tuple[str, int, float]]:
    """Return (start, number of examples, score) for periods with about equally many examples."""
    count = int(np.clip(len(times) // MIN_PERIOD_SIZE, 1, MAX_PERIODS))
    starts = np.unique(np.sort(times)[np.arange(count) * len(times) // count])
    periods = starts.searchsorted(times, "right") - 1
    rows = []
    for period, start in enumerate(starts // SECOND * SECOND if dated else starts):
        mask = periods == period
        with suppress(GraphmillError):  # the metric is undefined if all labels are equal
            score = target.score(output[mask], labels[mask], metric)
            rows.append((format_time(start, dated), int(mask.sum()), score))
    return rows
