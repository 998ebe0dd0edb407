"""Stage: measure how much the winner relies on each column, on the validation examples."""

from typing import cast

from .estimators.permutation import importances
from .estimators.winner import Candidates
from .runner import clock
from .runner.provenance import provenance_of
from .storage.importance import Importances, write_importances
from .storage.views import read_encoded_graph
from .study.job import Job
from .tasks.labelled import LabelledTask

# It takes some fifty predictions. With more entries than the first of these, an ensemble's heaviest
# member that reads columns and edges stands in. With more than the second, they outlast training.
MOST_FOR_ENSEMBLE = 50_000
MOST_ENTRIES = 20_000_000


def run(job: Job) -> None:
    write_importances(job.output, _measured(job), provenance_of(job))


def _measured(job: Job) -> Importances:
    candidates = Candidates(job.settings["candidates"])
    fitted = candidates.winner()
    trial = fitted.open(job.settings["device"])
    entries = trial.evaluation_view.entries
    if entries > MOST_FOR_ENSEMBLE:
        # A classical baseline reads no column.
        members = [m for m in candidates.members(fitted).values() if m.family != "classical"]
        trials = (member.open(job.settings["device"]) for member in members)
        trial = min(trials, key=lambda t: t.estimator.settings.ignores_edges(), default=trial)
    model = trial.settings.model.name
    if entries > MOST_ENTRIES:
        return Importances(model=model, reason="the graph is too large")
    graph = read_encoded_graph(trial.inputs, trial.evaluation_view_name)
    task = cast(LabelledTask, trial.training_task)
    try:
        found = importances(
            trial.estimator, task, trial.evaluation_view, graph, clock.deadline(job)
        )
    except TimeoutError:
        return Importances(model=model, reason="the time_limit was reached")
    return Importances(model=model, columns=found)
