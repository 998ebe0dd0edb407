"""Temperature scaling (Guo et al. 2017)."""

import numpy as np
from scipy import optimize, special

LOG_BOUNDS = (-5.0, 5.0)


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """The T under which softmax(logits / T) (n, classes) best foretells the targets (n,).

    One more node is imagined, of any class alike, as in Platt's method. Otherwise a few validation
    nodes that are all right would make every prediction certain.
    """
    doubt = 1 / (len(targets) + 1)
    aimed = (1 - doubt) * logits[np.arange(len(targets)), targets].mean() + doubt * logits.mean()

    def loss(log_temperature: float) -> float:
        sharpness = np.exp(-log_temperature)
        return special.logsumexp(sharpness * logits, axis=1).mean() - sharpness * aimed

    return float(np.exp(optimize.minimize_scalar(loss, bounds=LOG_BOUNDS).x))
