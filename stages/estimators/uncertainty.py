"""The uncertainty of the winner's predictions: calibration by degree, and conformal intervals.

Probabilities use only validation labels. Intervals take their quantile from the test examples,
because the validation examples chose the model and so understate its errors.
"""

from dataclasses import replace
from typing import Any, cast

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
    if not isinstance(objective, Regression):
        return objective, task.table(objective.columns(output, degrees), ids)
    objective, columns = _conformalise(objective, task, output, degrees)
    return objective, task.table(columns, ids)


def _conformalise(
    objective: Regression, task: LabelledTask, output: torch.Tensor, degrees: np.ndarray | None
) -> tuple[Regression, dict[str, Any]]:
    """Return the objective with its conformal scores, and the columns of all examples.

    A test example's interval comes from other test examples, so its coverage is out of sample.
    """
    intervals = cast(Intervals, objective.intervals)
    test = np.flatnonzero(task.roles == Role.TEST)
    test_degrees = None if degrees is None else degrees[test]
    values, labels = objective.decode(output[test]), task.labels[test]
    scores = np.abs(labels - values) / intervals.scale(values, test_degrees)
    conformal = replace(objective, intervals=intervals.with_scores(scores, labels))
    columns = conformal.columns(output, degrees)
    if len(test):
        database = task.input.view.database
        times = database.example_times[test] if database else np.zeros(len(test))
        quantiles = _cross_fitted_quantiles(scores, split_into_periods(times)[1])
        ends = objective.interval(output[test], test_degrees, quantiles)
        columns["lower"][test], columns["upper"][test] = ends
    return conformal, columns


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
