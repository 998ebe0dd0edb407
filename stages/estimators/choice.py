"""Opening the trial of a configuration, or of the best among several."""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any, NamedTuple

from graphmill.errors import GraphmillError
from graphmill.estimators.classical_trial import ClassicalTrial
from graphmill.estimators.network_trial import NetworkTrial
from graphmill.estimators.trial import Trial
from graphmill.storage.artifact import Arrays, Artifact, Metadata
from graphmill.storage.runs import read_run, search_name
from graphmill.training.devices import choose_device

TRIALS = {"models": NetworkTrial, "classical": ClassicalTrial}


def open_trial(inputs: Mapping[str, str], settings: Metadata, seed: int, device: str) -> Trial:
    """If the job's inputs hold searches, the one on the seed's split settles the settings."""
    if searches := [
        inputs[name] for name in takewhile(inputs.__contains__, map(search_name, count()))
    ]:
        found = Artifact(searches[seed % len(searches)], "search").metadata
        settings = settings | found["settings"] | {"searched": found}
    return TRIALS[settings["model"]["family"]](inputs, settings, seed, choose_device(device))


class Winner(NamedTuple):
    """The best seed of the configuration with the best mean validation score."""

    trial: Trial
    weights: Arrays
    provenance: Metadata


def choose_winner(settings: Mapping[str, Any]) -> Winner:
    """Among `settings["candidates"]`, each a run with its inputs."""
    candidates = [(read_run(c["run"]), c["inputs"]) for c in settings["candidates"]]
    run, inputs = max(candidates, key=lambda candidate: candidate[0].merit)
    if not run.finished:
        raise GraphmillError("Every run diverged, so there is no model. Lower the learning_rate.")
    seed = run.best_seed.metadata.seed
    trial = open_trial(inputs, run.provenance["settings"], seed, settings["device"])
    return Winner(trial, run.best_seed.weights, run.provenance | {"seed": seed})
