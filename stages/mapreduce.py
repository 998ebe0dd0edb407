"""Stage: embed the whole graph with a problem's winner, a layer and a shard at a time.

A map job computes one round for its shard, from all shards of the round before. So no state is
computed twice. The reduce job joins the shards, and gives each user the mean of its items (Ying et
al. 2018). The deepest candidate sets the number of rounds. Surplus rounds copy the states.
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
from .study.job_settings import MapReduceSettings


def run(job: Job[MapReduceSettings]) -> None:
    trial = Candidates(job.settings.candidates).winner().open(job.settings.device)
    h = _previous_states(job)
    if job.settings.round is not None and job.settings.shard is not None:
        nodes = np.arange(trial.view(WHOLE_VIEW).edges.node_count)
        shard = np.array_split(nodes, job.settings.shards)[job.settings.shard]
        h = _map(trial, shard, job.settings.round, h)
    elif h is not None:
        h = trial.task.serving_vectors(h)
    states = np.empty((0, 0), np.float32) if h is None else h.cpu().numpy()
    write_artifact(job.output, "states", {"states": states}, {}, provenance_of(job))


def _map(
    trial: Trial, nodes: np.ndarray, round: int, h: torch.Tensor | None
) -> torch.Tensor | None:
    """Return the nodes' states after a round. None without nodes, or for a model without layers."""
    estimator = trial.estimator
    view = trial.view(WHOLE_VIEW)
    if not (isinstance(estimator, NetworkEstimator) and len(nodes)):
        return None
    previous = None if h is None else h.to(estimator.device)
    network = estimator.network(view)
    return estimator.inference(view, nodes).round(network, round, previous)


def _previous_states(job: Job[MapReduceSettings]) -> torch.Tensor | None:
    """Return all nodes' states after the previous round, or None if it computed none."""
    names = [f"shard-{number}" for number in range(job.settings.shards)]
    shards = [
        Artifact(job.inputs[name], "states")["states"] for name in names if name in job.inputs
    ]
    filled = [states for states in shards if states.size]
    return torch.from_numpy(np.concatenate(filled)) if filled else None
