"""Ranking metrics, from a (q, k) mask of `hits` and each query's number of relevant items."""

import numpy as np

LINK_METRICS = ("recall", "mrr")
PAIR_METRICS = ("roc_auc", "average_precision", "hits")
USER_METRICS = ("ndcg", "recall", "precision", "hit_rate", "mrr")


def link_scores(hits: np.ndarray, sizes: np.ndarray) -> dict[str, float]:
    """Average each metric over the held-out links. A link outside the top k counts as 0."""
    ranks = np.arange(1, hits.shape[1] + 1)
    return {"recall": hits.sum() / sizes.sum(), "mrr": (hits / ranks).sum() / sizes.sum()}


def user_scores(hits: np.ndarray, sizes: np.ndarray) -> dict[str, float]:
    """Average each metric over the users. `mrr` uses each user's first hit."""
    ranks = np.arange(1, hits.shape[1] + 1)
    gains = 1 / np.log2(1 + ranks)
    ideal = gains.cumsum()[sizes.clip(max=len(ranks)) - 1]
    by_user = {
        "ndcg": hits @ gains / ideal,
        "recall": hits.sum(axis=1) / sizes,
        "precision": hits.mean(axis=1),
        "hit_rate": hits.any(axis=1),
        "mrr": (hits / ranks).max(axis=1),
    }
    return {name: float(values.mean()) for name, values in by_user.items()}
