"""Scores, all with higher as better.

The tests compare them with scikit-learn's. Those are not used here because every epoch is scored:
one call can take as long as a small network's epoch, and the import longer than its whole run.
"""

import numpy as np

from ..errors import GraphmillError


def accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The share of examples whose class is right. Both arguments are (n,) classes."""
    return float(np.mean(predicted == labels))


def subset_accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The share of examples with all labels right. Both arguments are (n, labels) of 0 or 1."""
    return float(np.mean((predicted == labels).all(axis=1)))


def multiclass_macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The mean F1 of the classes that are present or predicted. Both arguments are (n,) classes."""
    mentions = np.bincount(np.r_[predicted, labels])
    return _mean_f1(np.bincount(labels[predicted == labels], minlength=len(mentions)), mentions)


def multilabel_macro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The mean F1 of the labels that are present or predicted. Both are (n, labels) of 0 or 1."""
    return _mean_f1((predicted * labels).sum(axis=0), predicted.sum(axis=0) + labels.sum(axis=0))


def multilabel_micro_f1(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The F1 of all labels pooled. Both arguments are (n, labels) of 0 or 1."""
    return multilabel_macro_f1(predicted.reshape(-1, 1), labels.reshape(-1, 1))


def _mean_f1(true_positives: np.ndarray, mentions: np.ndarray) -> float:
    """`mentions` is how often each class is predicted, plus how often it is true."""
    mentioned = mentions > 0
    if not mentioned.any():
        return 0.0
    return float(np.mean(2 * true_positives[mentioned] / mentions[mentioned]))


def roc_auc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive scores above a negative, with a tie as a half.

    scores: (n,), positive: (n,) booleans.
    """
    negatives = np.sort(scores[~positive])
    positives = scores[positive]
    beaten = negatives.searchsorted(positives, "left").sum()
    beaten_or_tied = negatives.searchsorted(positives, "right").sum()
    return float((beaten + beaten_or_tied) / (2 * len(negatives) * len(positives)))


def multiclass_roc_auc(log_probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean ROC AUC of each class against the rest. (n, classes) and (n,) classes."""
    present = np.unique(labels)
    if len(present) < 2:
        raise GraphmillError("roc_auc needs two classes in the validation set and in the test set.")
    if log_probabilities.shape[1] == 2:
        return roc_auc(log_probabilities[:, 1] - log_probabilities[:, 0], labels == 1)
    areas = [roc_auc(log_probabilities[:, label], labels == label) for label in present]
    return float(np.mean(areas))


def multilabel_roc_auc(logits: np.ndarray, labels: np.ndarray) -> float:
    """The mean ROC AUC of the labels that some examples have and some lack. Both: (n, labels)."""
    varying = np.flatnonzero(labels.min(axis=0) < labels.max(axis=0))
    if not len(varying):
        raise GraphmillError(
            "roc_auc needs a label that varies in the validation and the test set."
        )
    return float(np.mean([roc_auc(logits[:, label], labels[:, label] == 1) for label in varying]))


def average_precision(scores: np.ndarray, positive: np.ndarray) -> float:
    """The mean over the positives of the precision among all that score as high."""
    positives = np.sort(scores[positive])
    true_positives = len(positives) - positives.searchsorted(positives)
    flagged = len(scores) - np.sort(scores).searchsorted(positives)
    return float(np.mean(true_positives / flagged))


def hits(scores: np.ndarray, positive: np.ndarray, k: int) -> float:
    """The share of positives above the k-th highest negative (Hu et al. 2020)."""
    negatives = np.sort(scores[~positive])
    return float(np.mean(scores[positive] > negatives[-k])) if len(negatives) >= k else 1.0


def r2(predicted: np.ndarray, labels: np.ndarray) -> float:
    """The share of variance explained. Both arguments are (n,) numbers."""
    if labels.min() == labels.max():
        raise GraphmillError("r2 needs two different values in the validation and the test set.")
    return float(1 - np.mean((predicted - labels) ** 2) / labels.var())
