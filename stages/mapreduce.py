"""Stage: embed the whole graph with a problem's winner, a layer and a shard at a time.

A map job computes one round for its shard, from all shards of the round before. So no state is
computed twice. The reduce job joins the shards, and gives each user the mean of its items (Ying et
al. 2018). The rounds are as many as the deepest candidate needs, and the spare ones pass states on.
"""

import numpy as np
import torch

from .estimators.network import NetworkEstimator
from .estimators.trial import Trial
from .estimators.winner import Candidates
from .graph.view import WHOLE_VIEW
from .runner.provenance import provenance_of
from .storage.artifact import Artifact, write_artifact
from .study.job import Job


def run(job: Job) -> None:
    trial = Candidates(job.settings["candidates"]).winner().open(job.settings["device"])
    h = _earlier_states(job)
    h = _map(job, trial, h) if "round" in job.settings else _reduce(trial, h)
    states = np.empty((0, 0), np.float32) if h is None else h.cpu().numpy()
    write_artifact(job.output, "states", {"states": states}, {}, provenance_of(job))


def _map(job: Job, trial: Trial, h: torch.Tensor | None) -> torch.Tensor | None:
    """The shard's states after this round. None if it is empty, or the winner has no layers."""
    estimator = trial.estimator
    view = trial.view(WHOLE_VIEW)
    shards = np.array_split(np.arange(view.edges.node_count), job.settings["shards"])
    nodes = shards[job.settings["shard"]]
    if not (isinstance(estimator, NetworkEstimator) and len(nodes)):
        return None
    earlier = None if h is None else h.to(estimator.device)
    network = estimator.network(view)
    return estimator.inference(view, nodes).round(network, job.settings["round"], earlier)


def _reduce(trial: Trial, h: torch.Tensor | None) -> torch.Tensor | None:
    return None if h is None else trial.task.served(h)


def _earlier_states(job: Job) -> torch.Tensor | None:
    """The states of all nodes after the round before, or None if it computed none."""
    names = [f"shard-{number}" for number in range(job.settings["shards"])]
    shards = [
        Artifact(job.inputs[name], "states")["states"] for name in names if name in job.inputs
    ]
    filled = [states for states in shards if states.size]
    return torch.from_numpy(np.concatenate(filled)) if filled else None
