"""Opening the trial of a configuration, or of the best among several."""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import NamedTuple

from graphmill.errors import GraphmillError
from graphmill.estimators.base import Context, State
from graphmill.estimators.trial import Trial, TrialSettings
from graphmill.storage.artifact import Artifact, Metadata
from graphmill.storage.runs import read_run, search_name
from graphmill.training.devices import choose_device


def open_trial(inputs: Mapping[str, str], settings: Metadata, context: Context) -> Trial:
    """From a job's inputs and settings. A search on the seed's split overrides the latter."""
    searches = list(takewhile(inputs.__contains__, map(search_name, count())))
    if searches:
        search = Artifact(inputs[searches[context.seed % len(searches)]], "search").metadata
        settings = settings | search["settings"] | {"search": search}
    return Trial(inputs, TrialSettings.model_validate(settings), context)


class Winner(NamedTuple):
    """The best seed of the configuration with the best mean validation score, already fitted."""

    trial: Trial
    provenance: Metadata


def choose_winner(settings: Metadata) -> Winner:
    """Among `settings["candidates"]`, each a run with its inputs."""
    candidates = [(read_run(c["run"]), c["inputs"]) for c in settings["candidates"]]
    run, inputs = max(candidates, key=lambda candidate: candidate[0].merit)
    if not run.finished:
        raise GraphmillError("Every run diverged, so there is no model. Lower the learning_rate.")
    best = run.best_seed
    context = Context(best.metadata.seed, choose_device(settings["device"]))
    trial = open_trial(inputs, run.provenance["settings"], context)
    trial.estimator.state = State(best.weights, best.metadata.estimator)
    return Winner(trial, run.provenance | {"seed": context.seed})
