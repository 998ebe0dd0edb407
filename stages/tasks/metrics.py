"""Evaluation metrics. Higher is always better.

Multiclass arguments are (n,) class indices, multilabel ones are (n, labels) of 0 or 1, and
`positive` is an (n,) boolean mask. The tests compare with scikit-learn, which is too slow to call
in every epoch: one call can take as long as a small network's epoch, and the import longer.
"""

import numpy as np

from ..errors import GraphmillError
from ..ops.cpu.jit import kernel

# The gain of a relevant item at rank r, in a list of length k.
RANK_METRICS = {
    "hit_rate": lambda r, k: r <= k,
    "mrr": lambda r, k: 1 / r,
    "ndcg": lambda r, k: (r <= k) / np.log2(1 + r),
}


def accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(predicted == labels))


def subset_accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean((predicted == labels).all(axis=1)))


def multiclass_macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    totals = np.bincount(np.r_[predicted, labels])
    return _mean_f1(np.bincount(labels[predicted == labels], minlength=len(totals)), totals)


def multilabel_macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    return _mean_f1((predicted * labels).sum(axis=0), predicted.sum(axis=0) + labels.sum(axis=0))


def multilabel_micro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    return multilabel_macro_f1(predicted.reshape(-1, 1), labels.reshape(-1, 1))


def _mean_f1(true_positives: np.ndarray, totals: np.ndarray) -> float:
    """Average F1 over the classes that occur. `totals` counts predictions plus true examples."""
    occurs = totals > 0
    if not occurs.any():
        return 0.0
    return float(np.mean(2 * true_positives[occurs] / totals[occurs]))


def roc_auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """Return the probability that a positive scores above a negative. A tie counts as half."""
    negatives = np.sort(scores[~positive])
    positives = scores[positive]
    below = negatives.searchsorted(positives, "left").sum()
    below_or_tied = negatives.searchsorted(positives, "right").sum()
    return float((below + below_or_tied) / (2 * len(negatives) * len(positives)))


def multiclass_roc_auc(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean one-vs-rest ROC AUC, from (n, classes) log-probabilities."""
    present = np.unique(labels)
    if len(present) < 2:
        raise GraphmillError("roc_auc needs two classes in the validation set and in the test set.")
    if log_probabilities.shape[1] == 2:
        return roc_auc(log_probabilities[:, 1] - log_probabilities[:, 0], labels == 1)
    areas = [roc_auc(log_probabilities[:, label], labels == label) for label in present]
    return float(np.mean(areas))


def multilabel_roc_auc(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean ROC AUC of the labels that have both positives and negatives."""
    varying = np.flatnonzero(labels.min(axis=0) < labels.max(axis=0))
    if not len(varying):
        raise GraphmillError("roc_auc needs a label that varies in each held-out set.")
    return float(np.mean([roc_auc(logits[:, label], labels[:, label] == 1) for label in varying]))


def average_precision(scores: np.ndarray, positive: np.ndarray) -> float:
    positives = np.sort(scores[positive])
    true_positives = len(positives) - positives.searchsorted(positives)
    predicted_positives = len(scores) - np.sort(scores).searchsorted(positives)
    return float(np.mean(true_positives / predicted_positives))


def hits(scores: np.ndarray, positive: np.ndarray, k: int) -> float:
    """Return Hits@k: the fraction of positives above the k-th highest negative (Hu et al. 2020)."""
    negatives = np.sort(scores[~positive])
    return float(np.mean(scores[positive] > negatives[-k])) if len(negatives) >= k else 1.0


def r2(predicted: np.ndarray, labels: np.ndarray) -> float:
    if labels.min() == labels.max():
        raise GraphmillError("r2 needs two different values in each held-out set.")
    return float(1 - np.mean((predicted - labels) ** 2) / labels.var())


def ranking_metrics(above: np.ndarray, tied: np.ndarray, k: int) -> dict[str, float]:
    """Return each of `RANK_METRICS`, with ties averaged over the tied ranks.

    For each query, `above` and `tied` count the other items with a higher and an equal score.
    """
    ranks = np.arange(1, (above + tied).max() + 2)
    scores = {}
    for name, gain in RANK_METRICS.items():
        cumulative = np.r_[0, np.cumsum(gain(ranks, k))]
        totals = cumulative[above + tied + 1] - cumulative[above]
        scores[name] = float(np.mean(totals / (tied + 1)))
    return scores


@kernel
def count_ranks(
    scores: np.ndarray, rows: np.ndarray, items: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> np.ndarray:
    """Rank the true item items[stops[j]] of each query j, by the scores in scores[rows[j]].

    The user's earlier items, items[starts[j]:stops[j]], are left out. Returns (queries, 3)
    counts of the other items: (n_higher, n_tied, n_candidates).
    """
    counts = np.empty((len(stops), 3), np.int64)
    for j in range(len(stops)):
        row = scores[rows[j]]
        true_score = row[items[stops[j]]]
        above = tied = 0
        for item in range(len(row)):
            above += row[item] > true_score
            tied += row[item] == true_score
        for seen in range(starts[j], stops[j]):
            above -= row[items[seen]] > true_score
            tied -= row[items[seen]] == true_score
        counts[j] = above, max(tied - 1, 0), len(row) - 1 - (stops[j] - starts[j])
    return counts
