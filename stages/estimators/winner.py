"""Choosing the configuration and the seed to export."""

from typing import NamedTuple

from graphmill.errors import GraphmillError
from graphmill.estimators.base import Context, State
from graphmill.estimators.trial import Trial, open_trial
from graphmill.storage.artifact import Metadata
from graphmill.storage.runs import read_run
from graphmill.training.devices import choose_device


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
