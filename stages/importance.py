"""Stage: measure the winner's permutation importance of each column, on the validation examples."""

from typing import cast

from .estimators.inspection import importances
from .estimators.winner import Candidates
from .storage.splits import read_encoded_graph
from .storage.summaries import Importances, write_importances
from .study import clock
from .study.job import Job
from .study.job_settings import WinnerSettings
from .tasks.base import LabelledTask

# The measurement takes some fifty predictions. On a graph with more directed edges than this, an
# ensemble is represented by its highest-weighted member that reads both columns and edges.
MAX_ENSEMBLE_EDGES = 50_000
# On a graph with more than this, it would take longer than training, and is skipped.
MAX_EDGES = 20_000_000


def run(job: Job[WinnerSettings]) -> None:
    write_importances(job.output, _measure(job), job.provenance())


def _measure(job: Job[WinnerSettings]) -> Importances:
    candidates = Candidates(job.settings.candidates)
    winner = candidates.winner()
    trial = winner.open(job.settings.device)
    n_edges = trial.evaluation_view.n_edges
    if n_edges > MAX_ENSEMBLE_EDGES:
        # A classical baseline reads no column.
        members = [m for m in candidates.members(winner).values() if m.family != "classical"]
        trials = (member.open(job.settings.device) for member in members)
        trial = min(trials, key=lambda t: t.estimator.settings.ignores_edges(), default=trial)
    model = trial.settings.model.name
    if n_edges > MAX_EDGES:
        return Importances(model=model, reason="the graph is too large")
    graph = read_encoded_graph(trial.inputs, trial.evaluation_view_name)
    task = cast(LabelledTask, trial.training_task)
    deadline = clock.deadline(job.settings.due)
    try:
        columns = importances(trial.estimator, task, trial.evaluation_view, graph, deadline)
    except TimeoutError:
        return Importances(model=model, reason="the time_limit was reached")
    return Importances(model=model, columns=columns)
