"""Scores, all with higher as better.

They are computed every epoch. scikit-learn's, which the tests compare them with, take longer to
check their arguments than a small network takes to train for an epoch.
"""

import numpy as np

from graphmill.errors import GraphmillError


def accuracy(outputs: np.ndarray, targets: np.ndarray) -> float:
    """outputs: (n, classes) log-probabilities, targets: (n,) classes."""
    return float(np.mean(outputs.argmax(1) == targets))


def macro_f1(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The mean F1 of the classes that are either present or predicted."""
    predicted, classes = outputs.argmax(1), outputs.shape[1]
    hits = np.bincount(targets[predicted == targets], minlength=classes)
    mentions = np.bincount(np.r_[predicted, targets], minlength=classes)
    return float(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0]))


def roc_auc(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The area under the ROC curve; for many classes, the mean of each against the rest."""
    present = np.unique(targets)
    if len(present) < 2:
        raise GraphmillError("roc_auc needs two classes among the validation and the test nodes.")
    if outputs.shape[1] == 2:
        return area(outputs[:, 1] - outputs[:, 0], targets == 1)
    return float(np.mean([area(outputs[:, label], targets == label) for label in present]))


def area(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive scores above a negative, with a tie as a half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    beaten = (
        negatives.searchsorted(positives).sum() + negatives.searchsorted(positives, "right").sum()
    )
    return float(beaten / (2 * len(negatives) * len(positives)))


def average_precision(scores: np.ndarray, positive: np.ndarray) -> float:
    """The mean over the positives of the precision among all that score as high."""
    positives = np.sort(scores[positive])
    hits, flagged = (len(s) - s.searchsorted(positives) for s in (positives, np.sort(scores)))
    return float(np.mean(hits / flagged))


def hits(scores: np.ndarray, positive: np.ndarray, k: int) -> float:
    """The share of positives above the k-th highest negative (Hu et al. 2020)."""
    negatives = np.sort(scores[~positive])
    return float(np.mean(scores[positive] > negatives[-k])) if len(negatives) >= k else 1.0


def r2(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The share of variance explained. outputs and targets: (n,) values."""
    if targets.min() == targets.max():
        raise GraphmillError("r2 needs two different values among the validation and test nodes.")
    return float(1 - np.mean((outputs - targets) ** 2) / targets.var())


def exact_sets(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The share of nodes with all labels right. outputs: (n, labels) log-odds, targets: 0 or 1."""
    return float(np.mean(((outputs > 0) == targets).all(axis=1)))


def micro_f1_of_sets(outputs: np.ndarray, targets: np.ndarray) -> float:
    return macro_f1_of_sets(outputs.reshape(-1, 1), targets.reshape(-1, 1))


def macro_f1_of_sets(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The mean F1 of the labels that are either present or predicted."""
    predicted = outputs > 0
    hits, mentions = (predicted * targets).sum(axis=0), (predicted + targets).sum(axis=0)
    return (
        float(np.mean(2 * hits[mentions > 0] / mentions[mentions > 0])) if mentions.any() else 0.0
    )


def roc_auc_of_sets(outputs: np.ndarray, targets: np.ndarray) -> float:
    """The mean over the labels that some of the nodes have and some lack."""
    mixed = np.flatnonzero(targets.min(axis=0) < targets.max(axis=0))
    if not len(mixed):
        raise GraphmillError(
            "roc_auc needs a label that varies among the validation and test nodes."
        )
    return float(np.mean([area(outputs[:, label], targets[:, label] == 1) for label in mixed]))


# With one class per node, micro-F1 is accuracy.
OF_CLASSES = {"accuracy": accuracy, "micro_f1": accuracy, "macro_f1": macro_f1, "roc_auc": roc_auc}
OF_LABEL_SETS = {
    "accuracy": exact_sets,
    "micro_f1": micro_f1_of_sets,
    "macro_f1": macro_f1_of_sets,
    "roc_auc": roc_auc_of_sets,
}
OF_VALUES = {"r2": r2}
