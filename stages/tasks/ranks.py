"""Where the right item ranks in the whole catalogue, and the scores that follow from that."""

import numpy as np

from ..ops.cpu.jit import kernel

# What the rank r is worth in a list of length k.
METRICS = {
    "hit_rate": lambda r, k: r <= k,
    "mrr": lambda r, k: 1 / r,
    "ndcg": lambda r, k: (r <= k) / np.log2(1 + r),
}


def rank_scores(above: np.ndarray, tied: np.ndarray, k: int) -> dict[str, float]:
    """Mean scores. An answer that ties with `tied` others gets the mean score over their ranks."""
    ranks = np.arange(1, (above + tied).max() + 2)
    scores = {}
    for name, worth in METRICS.items():
        running = np.r_[0, np.cumsum(worth(ranks, k))]
        scores[name] = float(np.mean((running[above + tied + 1] - running[above]) / (tied + 1)))
    return scores


@kernel
def count_ranks(
    scores: np.ndarray, rows: np.ndarray, items: np.ndarray, firsts: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """For question j, the answer is items[asked[j]] and the user holds items[firsts[j]:asked[j]].

    Returns (questions, 3): among the items that the user lacks, those that scores[rows[j]] puts
    above the answer, those that tie with it, and all.
    """
    counts = np.empty((len(asked), 3), np.int64)
    for j in range(len(asked)):
        row = scores[rows[j]]
        answer = row[items[asked[j]]]
        above = tied = 0
        for item in range(len(row)):
            above += row[item] > answer
            tied += row[item] == answer
        for place in range(firsts[j], asked[j]):
            above -= row[items[place]] > answer
            tied -= row[items[place]] == answer
        counts[j] = above, max(tied - 1, 0), len(row) - 1 - (asked[j] - firsts[j])
    return counts
