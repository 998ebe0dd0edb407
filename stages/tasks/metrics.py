"""Evaluation metrics. Higher is always better.

Multiclass arguments are (n,) class indices, multilabel ones are (n, labels) of 0 or 1, and
`is_positive` is an (n,) mask. The tests compare with scikit-learn, which is too slow to call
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


def accuracy(y_pred: np.ndarray, y_true: np.ndarray) -> float:
    return float(np.mean(y_pred == y_true))


def subset_accuracy(y_pred: np.ndarray, y_true: np.ndarray) -> float:
    return float(np.mean((y_pred == y_true).all(axis=1)))


def multiclass_macro_f1(y_pred: np.ndarray, y_true: np.ndarray) -> float:
    totals = np.bincount(np.r_[y_pred, y_true])
    return _mean_f1(np.bincount(y_true[y_pred == y_true], minlength=len(totals)), totals)


def multilabel_macro_f1(y_pred: np.ndarray, y_true: np.ndarray) -> float:
    return _mean_f1((y_pred * y_true).sum(axis=0), y_pred.sum(axis=0) + y_true.sum(axis=0))


def multilabel_micro_f1(y_pred: np.ndarray, y_true: np.ndarray) -> float:
    return multilabel_macro_f1(y_pred.reshape(-1, 1), y_true.reshape(-1, 1))


def _mean_f1(true_positives: np.ndarray, totals: np.ndarray) -> float:
    """Average F1 over the classes that occur. `totals` counts predictions plus true examples."""
    occurs = totals > 0
    if not occurs.any():
        return 0.0
    return float(np.mean(2 * true_positives[occurs] / totals[occurs]))


def roc_auc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """Return the probability that a positive scores above a negative. A tie counts as half."""
    negatives = np.sort(scores[~is_positive])
    positives = scores[is_positive]
    n_below = negatives.searchsorted(positives, "left").sum()
    n_below_or_tied = negatives.searchsorted(positives, "right").sum()
    return float((n_below + n_below_or_tied) / (2 * len(negatives) * len(positives)))


def multiclass_roc_auc(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean one-vs-rest ROC AUC, from (n, classes) log-probabilities."""
    classes = np.unique(labels)
    if len(classes) < 2:
        raise GraphmillError("roc_auc needs two classes in the validation set and in the test set.")
    if log_probabilities.shape[1] == 2:
        return roc_auc(log_probabilities[:, 1] - log_probabilities[:, 0], labels == 1)
    areas = [roc_auc(log_probabilities[:, label], labels == label) for label in classes]
    return float(np.mean(areas))


def multilabel_roc_auc(logits: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean ROC AUC of the labels that have both positives and negatives."""
    columns = np.flatnonzero(labels.min(axis=0) < labels.max(axis=0))
    if not len(columns):
        raise GraphmillError("roc_auc needs a label that varies in each held-out set.")
    return float(np.mean([roc_auc(logits[:, label], labels[:, label] == 1) for label in columns]))


def average_precision(scores: np.ndarray, is_positive: np.ndarray) -> float:
    positives = np.sort(scores[is_positive])
    true_positives = len(positives) - positives.searchsorted(positives)
    predicted_positives = len(scores) - np.sort(scores).searchsorted(positives)
    return float(np.mean(true_positives / predicted_positives))


def hits(scores: np.ndarray, is_positive: np.ndarray, k: int) -> float:
    """Return Hits@k: the fraction of positives above the k-th highest negative (Hu et al. 2020)."""
    negatives = np.sort(scores[~is_positive])
    return float(np.mean(scores[is_positive] > negatives[-k])) if len(negatives) >= k else 1.0


def r2(y_pred: np.ndarray, y_true: np.ndarray) -> float:
    if y_true.min() == y_true.max():
        raise GraphmillError("r2 needs two different values in each held-out set.")
    return float(1 - np.mean((y_pred - y_true) ** 2) / y_true.var())


def r2_influences(y_pred: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return the (n,) values of R²'s influence function. Their variance is n times that of R²."""
    deviations = (y_true - y_true.mean()) ** 2
    return ((1 - r2(y_pred, y_true)) * deviations - (y_pred - y_true) ** 2) / deviations.mean()


def ranking_metrics(n_higher: np.ndarray, n_tied: np.ndarray, k: int) -> dict[str, float]:
    """Return each of `RANK_METRICS`, with ties averaged over the tied ranks.

    For each query, `n_higher` and `n_tied` count the other items with a higher and an equal score.
    """
    ranks = np.arange(1, (n_higher + n_tied).max() + 2)
    metrics = {}
    for name, gain in RANK_METRICS.items():
        cumulative = np.r_[0, np.cumsum(gain(ranks, k))]
        totals = cumulative[n_higher + n_tied + 1] - cumulative[n_higher]
        metrics[name] = float(np.mean(totals / (n_tied + 1)))
    return metrics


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
        n_higher = n_tied = 0
        for item in range(len(row)):
            n_higher += row[item] > true_score
            n_tied += row[item] == true_score
        for earlier_row in range(starts[j], stops[j]):
            n_higher -= row[items[earlier_row]] > true_score
            n_tied -= row[items[earlier_row]] == true_score
        counts[j] = n_higher, max(n_tied - 1, 0), len(row) - 1 - (stops[j] - starts[j])
    return counts
