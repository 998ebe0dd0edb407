"""The decision thresholds that give the best F1."""

import numpy as np

# Scores that are closer may differ by rounding alone, so no threshold goes between them.
SMALLEST_GAP = 1e-5


def label_thresholds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(labels,): for each label, the t at which `logits > t` has the best F1.

    logits: (n, labels), labels: (n, labels) of 0 or 1. A label that no example has keeps 0.
    """
    thresholds = np.zeros(labels.shape[1])
    flagged = np.arange(len(labels) + 1)
    for label in np.flatnonzero(labels.any(axis=0)):
        order = np.argsort(-logits[:, label])
        hits = np.r_[0, np.cumsum(labels[order, label])]
        thresholds[label] = _best_cut(logits[order, label], 2 * hits / (flagged + hits[-1]))
    return thresholds


def class_thresholds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(classes,): the t at which `(logits − t).argmax(1)` has the best macro-F1.

    logits: (n, classes), labels: (n,) classes. Two classes have one threshold between them. With
    more, a threshold for each would fit noise. So the classes with under half of an even share move
    together, then those with under a quarter, and so on. Common classes keep 0.
    """
    counts = np.bincount(labels, minlength=logits.shape[1])
    thresholds = np.zeros(len(counts))
    for group in _rare_groups(counts):
        thresholds[group] += _group_threshold(logits - thresholds, labels, group)
    return thresholds


def _rare_groups(counts: np.ndarray) -> list[np.ndarray]:
    """Masks of the classes that share a threshold, each within the one before."""
    if len(counts) == 2:
        return [np.array([False, True])] if counts.all() else []
    groups: list[np.ndarray] = []
    limit = counts.sum() / np.count_nonzero(counts) / 2
    while counts[group := counts < limit].any():
        if not groups or (group != groups[-1]).any():
            groups.append(group)
        limit /= 2
    return groups


def _group_threshold(logits: np.ndarray, labels: np.ndarray, group: np.ndarray) -> float:
    """The margin by which the group's best class should have to beat the best of the others."""
    inside = np.where(group, logits, -np.inf).argmax(1)
    outside = np.where(group, -np.inf, logits).argmax(1)
    rows = np.arange(len(labels))
    margins = logits[rows, inside] - logits[rows, outside]
    order = np.argsort(-margins)

    def counts_at_each_cut(counted_inside: np.ndarray, counted_outside: np.ndarray) -> np.ndarray:
        """(n + 1, classes): row k counts predictions once the k largest margins go to the group."""
        changes = np.zeros((len(labels) + 1, len(group)), np.int32)
        changes[0] = np.bincount(outside[counted_outside], minlength=len(group))
        changes[rows + 1, inside[order]] += counted_inside[order]
        changes[rows + 1, outside[order]] -= counted_outside[order]
        return changes.cumsum(axis=0, dtype=np.int32)

    everyone = np.ones(len(labels), bool)
    hits = counts_at_each_cut(inside == labels, outside == labels)
    mentions = counts_at_each_cut(everyone, everyone) + np.bincount(labels, minlength=len(group))
    f1 = (2 * hits / np.maximum(mentions, 1)).sum(axis=1) / np.count_nonzero(mentions, axis=1)
    return _best_cut(margins[order], f1)


def _best_cut(descending: np.ndarray, f1: np.ndarray) -> float:
    """The threshold with the best F1, and of equally good ones the nearest to 0.

    descending: (n,) scores. f1: (n + 1,), the F1 if the first k scores are above the threshold.
    """
    above = np.r_[max(descending[0], 0) + 1, descending]
    below = np.r_[descending, min(descending[-1], 0) - 1]
    cuts = np.where((below < 0) & (above > 0), 0.0, (above + below) / 2)
    f1 = np.where(above - below > SMALLEST_GAP, f1, -1)
    best = cuts[f1 == f1.max()]
    return float(best[np.abs(best).argmin()])
