"""A network's last hidden layer in two dimensions, for the report."""

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from ..ops.gather import gather_rows
from ..storage.artifact import Arrays

MOST_MAPPED = 1000


def spread(hidden: Tensor) -> float | None:
    """The mean cosine distance between two rows. It is 0 when all point the same way."""
    unit = normalize(hidden.double())
    variance = float(unit.var(0, correction=0).sum())
    return variance if np.isfinite(variance) else None


def embedding_map(embeddings: Tensor, labels: np.ndarray | None) -> Arrays:
    """The `places` in a plane of a sample of the rows, with their `labels` if each has just one.

    The rows are scaled to length 1, or a few hubs would push all others into one spot.
    """
    rows = np.random.default_rng(0).permutation(len(embeddings))[:MOST_MAPPED]
    arrays = {"places": plane(normalize(gather_rows(embeddings.detach(), rows))).astype(np.float32)}
    if labels is not None and labels.ndim == 1:
        arrays["labels"] = labels[rows]
    return arrays


def plane(hidden: Tensor) -> np.ndarray:
    """(n, 2): the rows along their first two principal components."""
    h = np.nan_to_num(hidden.cpu().double().numpy())
    left, sizes, _ = np.linalg.svd(h - h.mean(0), full_matrices=False)
    return np.pad(left * sizes, ((0, 0), (0, 2)))[:, :2]
