"""LightGBM, for each kind of label. A model is text, so it needs no pickle."""

import time
from typing import Any, NamedTuple

# isort: off
# torch brings the OpenMP library that LightGBM needs and a small system may lack.
import torch
import lightgbm

# isort: on
import numpy as np
from numba import get_num_threads
from scipy import special

from ..storage.artifact import Arrays
from ..tasks.targets.kinds import Labelled
from ..tasks.targets.links import Links
from ..tasks.targets.multilabel import Multilabel
from ..tasks.targets.regression import Regression

# No deadline stops it before these, since fewer leave little more than the prior.
FEWEST_ROUNDS = 30


class Examples(NamedTuple):
    """(k, columns) rows, and their labels as the task has them. A weight is 1 unless given."""

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None = None


class Forest:
    """Boosters whose outputs, side by side, add to the `prior`. Two classes share one output."""

    def __init__(self, arrays: Arrays) -> None:
        self._prior = arrays["prior"]
        texts = [arrays[f"boosters/{number}"] for number in range(len(arrays["rounds"]))]
        self._boosters = [lightgbm.Booster(model_str=text.tobytes().decode()) for text in texts]

    def __call__(self, rows: np.ndarray) -> torch.Tensor:
        """(k, columns) → (k, outputs)."""
        options = {"raw_score": True, "num_threads": get_num_threads()}
        raw = np.column_stack([booster.predict(rows, **options) for booster in self._boosters])
        if raw.shape[1] < len(self._prior):
            raw = np.column_stack([np.zeros(len(raw)), raw])
        return torch.from_numpy(raw + self._prior).float()


def fit_forest(
    settings: Any,
    target: Labelled | Links,
    training: Examples,
    validation: Examples | None,
    seed: int,
    rounds: np.ndarray | None = None,
    deadline: float = np.inf,
) -> Arrays:
    """The arrays of a `Forest`. Each booster stops on `validation`, or else after its `rounds`."""
    prior = target.prior(training.labels)
    if training.weights is not None:
        prior = special.logit([np.average(training.labels, weights=training.weights)])
    problems = _problems(target, prior)
    arrays = {"prior": prior}
    kept = []
    for number, (objective, start) in enumerate(problems):
        data, *held_out = [
            lightgbm.Dataset(
                examples.rows,
                _labels(target, examples.labels, number),
                weight=examples.weights,
                init_score=np.repeat(start, len(examples.rows)),  # class after class
            )
            for examples in (training, validation)
            if examples
        ]
        now = time.time()
        callbacks: list = [_stop_at(now + (deadline - now) / (len(problems) - number))]
        if validation:
            callbacks.append(lightgbm.early_stopping(settings.patience, verbose=False))
        booster = lightgbm.train(
            _parameters(settings, len(training.rows), seed) | objective,
            data,
            settings.rounds if rounds is None else int(rounds[number]),
            valid_sets=[part.set_reference(data) for part in held_out],
            callbacks=callbacks,
        )
        kept.append(max(1, booster.best_iteration or booster.current_iteration()))
        arrays[f"boosters/{number}"] = np.frombuffer(booster.model_to_string().encode(), np.uint8)
    return arrays | {"rounds": np.array(kept)}


def _problems(
    target: Labelled | Links, prior: np.ndarray
) -> list[tuple[dict[str, Any], np.ndarray]]:
    """Each booster's objective, and the outputs that it starts from."""
    if isinstance(target, Regression):
        return [({"objective": "regression"}, prior)]
    if isinstance(target, Multilabel):
        return [({"objective": "binary"}, logit) for logit in prior[:, None]]
    if isinstance(target, Links):
        # From a prior as small as a link's, Newton's first steps would overshoot by far.
        return [({"objective": "binary", "max_delta_step": 2.0, "lambda_l2": 10.0}, prior)]
    if target.outputs <= 2:
        return [({"objective": "binary"}, prior[-1:] - prior[0])]
    return [({"objective": "multiclass", "num_class": target.outputs}, prior)]


def _labels(target: Labelled | Links, labels: np.ndarray, booster: int) -> np.ndarray:
    if isinstance(target, Regression):
        return target.encode(labels)[:, 0]
    return np.ascontiguousarray(labels[:, booster]) if labels.ndim == 2 else labels


def _parameters(settings: Any, rows: int, seed: int) -> dict[str, Any]:
    return {
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "feature_fraction": settings.column_share,
        "extra_trees": settings.random_cuts,
        # LightGBM's 20 would leave a few dozen rows unsplit.
        "min_data_in_leaf": int(np.clip(rows // 30, 1, 20)),
        "min_data_in_bin": 1,
        "lambda_l2": 1.0,
        "max_bin": 63,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": get_num_threads(),
        "verbosity": -1,
    }


def _stop_at(deadline: float) -> Any:
    def callback(progress: Any) -> None:
        if progress.iteration + 1 >= FEWEST_ROUNDS and time.time() > deadline:
            raise lightgbm.EarlyStopException(progress.iteration, progress.evaluation_result_list)

    return callback
