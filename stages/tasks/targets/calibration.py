"""What is fitted on the validation labels, and the fits that make probabilities hold."""

from dataclasses import dataclass, field

import numpy as np
import scipy  # which loads `optimize` on first use

LOG_BOUNDS = (-5.0, 5.0)


@dataclass(frozen=True)
class Calibration:
    """How a model's outputs z (n, outputs) become predictions. The default changes nothing.

    `slope` · z + `intercepts` gives the logits, or the logarithm of a number's expected value.

    intercepts: one for each output, or one for all
    thresholds: one for each output. Predict the class with the largest z − thresholds, or the
                labels with z > thresholds. With None, predict what is most probable.
    """

    slope: float = 1.0
    intercepts: list[float] = field(default_factory=lambda: [0.0])
    thresholds: list[float] | None = None

    def apply(self, z: np.ndarray) -> np.ndarray:
        return self.slope * z + np.asarray(self.intercepts, z.dtype)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The T that minimises the cross-entropy of softmax(logits / T) (Guo et al. 2017).

    logits: (n, classes), labels: (n,) classes. The labels are smoothed by 1 / (n + 1), as in
    Platt's method. Otherwise a few examples that are all right would make every prediction certain.
    """
    smoothing = 1 / (len(labels) + 1)
    true_logit = logits[np.arange(len(labels)), labels].mean()
    smoothed_logit = (1 - smoothing) * true_logit + smoothing * logits.mean()

    def loss(log_temperature: float) -> float:
        slope = np.exp(-log_temperature)
        return scipy.special.logsumexp(slope * logits, axis=1).mean() - slope * smoothed_logit

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=LOG_BOUNDS).x))


def fit_affine(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The a > 0 and b that minimise the cross-entropy of softmax(a · logits + b).

    The intercepts make each class's mean probability its share of the labels, which a temperature
    alone cannot do (Alexandari et al. 2020). The labels are smoothed as in `fit_temperature`.

    logits: (n, …, classes), labels: (n, …) classes, b: (…, classes).
    """
    classes = np.arange(logits.shape[-1])
    smoothing = 1 / (len(labels) + 1)
    smoothed = (1 - smoothing) * (labels[..., None] == classes) + smoothing / len(classes)
    # Centred logits keep the slope and the intercepts from standing in for each other.
    centre = logits.mean(axis=0)
    centred = logits - centre

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = parameters[0] * centred + parameters[1:].reshape(centre.shape)
        log_p = scipy.special.log_softmax(scaled, axis=-1)
        errors = (np.exp(log_p) - smoothed) / len(labels)
        gradient = np.r_[(errors * centred).sum(), errors.sum(axis=0).ravel()]
        return -(smoothed * log_p).sum() / len(labels), gradient

    start = np.r_[1.0, np.log(smoothed.mean(axis=0)).ravel()]
    bounds = [tuple(np.exp(LOG_BOUNDS))] + [(None, None)] * centre.size
    fitted = scipy.optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    slope = float(fitted[0])
    return slope, fitted[1:].reshape(centre.shape) - slope * centre


def fit_sigmoid(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The a ≥ 0 and b that minimise the cross-entropy of σ(a · scores + b) (Platt 1999).

    scores: (n,), labels: (n,) of 0 or 1, smoothed as in `fit_temperature`.
    """
    smoothing = 1 / (len(labels) + 1)
    smoothed = (1 - smoothing) * labels + smoothing / 2
    spread = float(scores.std()) or 1.0

    def loss(parameters: np.ndarray) -> float:
        logits = parameters[0] * scores / spread + parameters[1]
        return np.mean(np.logaddexp(0, logits) - smoothed * logits)

    slope, shift = scipy.optimize.minimize(loss, np.zeros(2), bounds=[(0, None), (None, None)]).x
    return float(slope / spread), float(shift)
