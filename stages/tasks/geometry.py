"""What embeddings of unit length tell by their distances alone, with nothing fitted to labels."""

import numpy as np

from .metrics import roc_auc

RECOMMENDED = 3


def cluster_agreement(unit: np.ndarray, labels: np.ndarray) -> float:
    """The normalised mutual information of the classes and as many clusters by k-means."""
    if (unit == unit[0]).all():  # k-means would warn that it finds one cluster
        return 0.0
    # Here, because the import takes longer than many a run.
    from sklearn.cluster import KMeans
    from sklearn.metrics import normalized_mutual_info_score

    clusters = KMeans(len(np.unique(labels)), n_init=5, random_state=0).fit_predict(unit)
    return float(normalized_mutual_info_score(labels, clusters))


def future_scores(
    name: str, unit: np.ndarray, targets: range, pairs: np.ndarray, labels: np.ndarray | None = None
) -> dict[str, float]:
    """How well cosines predict a future relation.

    With 0/1 `labels` that is their AUC. Without, all `pairs` came true, and it is the share of a
    source's targets that are among the three nearest to it, averaged over the sources.
    """
    if labels is not None:
        cosines = np.einsum("ij,ij->i", unit[pairs[:, 0]], unit[pairs[:, 1]])
        return {f"{name}_auc": roc_auc(cosines, labels == 1)}
    sources, places = np.unique(pairs[:, 0], return_inverse=True)
    cosines = unit[sources] @ unit[targets.start : targets.stop].T
    nearest = targets.start + np.argsort(-cosines, axis=1, kind="stable")[:, :RECOMMENDED]
    found = (nearest[places] == pairs[:, 1:]).any(axis=1)
    return {f"{name}_recall": float(np.mean(np.bincount(places, found) / np.bincount(places)))}
