"""The uncertainty of the winner's predictions: calibration by degree, and conformal intervals.

Probabilities use only validation labels. Intervals take their quantile from the test examples,
because the validation examples chose the model and so understate its errors.
"""

from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa
import torch

from ..graph.record import Graph, Role
from ..tasks.base import LabelledTask, Outputs
from ..tasks.breakdown import split_into_periods
from ..tasks.objectives.intervals import DEFAULT_COVERAGE, Intervals, conformal_quantile
from ..tasks.objectives.kinds import LabelledObjective
from ..tasks.objectives.regression import Regression
from .thinning import thinned_examples
from .trial import Trial

N_FOLDS = 10


@torch.no_grad()
def calibrated_predictions(
    trial: Trial, graph: Graph, outputs: Outputs, ids: pa.Table, deadline: float
) -> tuple[LabelledObjective, pa.Table]:
    """Return the objective to save and the table of predictions, from all nodes' outputs."""
    task, view = cast(LabelledTask, trial.task), trial.evaluation_view
    output, labels = task.validation_examples(outputs)
    objective = task.objective.calibrate(output, labels, task.input.metric)
    degrees = task.degrees(view)

    parts = []
    if degrees is not None:
        parts = [(output.cpu(), labels, degrees[task.roles == Role.VALIDATION])]
        is_static = task.unit != "graphs" and not view.database
        if is_static and not trial.estimator.settings.ignores_edges():
            parts += thinned_examples(trial, graph, deadline)
    if isinstance(objective, Regression):
        objective = objective.with_scale(output, labels, task.training_labels)
    if parts:
        z, y, d = zip(*parts, strict=True)
        examples = torch.cat(z), np.concatenate(y), np.concatenate(d)
        objective = objective.with_degrees(*examples, n_natural=len(labels))

    output = task.all_examples(outputs)
    if isinstance(objective, Regression):
        objective = _conformalise(objective, task, output, degrees)
    return objective, task.table(objective.columns(output, degrees), ids)


def _conformalise(
    objective: Regression, task: LabelledTask, output: torch.Tensor, degrees: np.ndarray | None
) -> Regression:
    """Give the intervals their conformal scores, and measure them out of sample."""
    intervals = cast(Intervals, objective.intervals)
    test = np.flatnonzero(task.roles == Role.TEST)
    if not len(test):
        return objective
    output, labels = output[test], task.labels[test]
    degrees = None if degrees is None else degrees[test]
    values = objective.decode(output)
    scores = np.abs(labels - values) / intervals.scale(values, degrees)

    database = task.input.view.database
    times = database.example_times[test] if database else np.zeros(len(test))
    quantiles = _cross_fitted_quantiles(scores, split_into_periods(times)[1])
    lower, upper = objective.interval(output, degrees, quantiles)
    truth = objective.label_column(labels).to_numpy()
    width = float(np.median(upper - lower))
    intervals = replace(
        intervals.with_scores(scores, labels),
        n_tested=len(test),
        test_coverage=float(np.mean((lower <= truth) & (truth <= upper))),
        test_width=width if np.isfinite(width) else None,
    )
    return replace(objective, intervals=intervals)


def _cross_fitted_quantiles(scores: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Give each example the quantile of the earlier periods, or in the first of the other folds."""
    folds = np.random.default_rng(0).permutation(len(scores)) % N_FOLDS
    is_first = periods == 0
    groups = [(is_first & (folds == fold), is_first & (folds != fold)) for fold in range(N_FOLDS)]
    groups += [(periods == period, periods < period) for period in range(1, periods.max() + 1)]
    quantiles = np.empty(len(scores))
    for mask, others in groups:
        quantiles[mask] = conformal_quantile(np.sort(scores[others]), DEFAULT_COVERAGE)
    return quantiles
