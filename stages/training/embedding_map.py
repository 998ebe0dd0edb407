"""Two-dimensional projections of a network's embeddings, for the report."""

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from ..ops.gather import gather_rows
from ..storage.artifact import Arrays

MAX_POINTS = 1000


def mean_cosine_distance(hidden: Tensor) -> float | None:
    """Return the mean cosine distance between rows. It is 0 when all point the same way."""
    unit = normalize(hidden.double())
    variance = float(unit.var(0, correction=0).sum())
    return variance if np.isfinite(variance) else None


def embedding_map(embeddings: Tensor, labels: np.ndarray | None) -> Arrays:
    """Project a sample of the rows to 2-D `places`, with their `labels` unless multilabel.

    The rows are normalised first, or a few hubs would squeeze all others into one spot.
    """
    rows = np.random.default_rng(0).permutation(len(embeddings))[:MAX_POINTS]
    arrays = {
        "places": pca_2d(normalize(gather_rows(embeddings.detach(), rows))).astype(np.float32)
    }
    if labels is not None and labels.ndim == 1:
        arrays["labels"] = labels[rows]
    return arrays


def pca_2d(hidden: Tensor) -> np.ndarray:
    """Project the rows onto their first two principal components."""
    h = np.nan_to_num(hidden.cpu().double().numpy())
    left, singular_values, _ = np.linalg.svd(h - h.mean(0), full_matrices=False)
    return np.pad(left * singular_values, ((0, 0), (0, 2)))[:, :2]
