"""Stage: embed the whole graph with a problem's winner, a layer and a shard at a time.

A map job computes one round for its shard, from all shards of the round before. So no state is
computed twice. The reduce job joins the shards, and gives each user the mean of its items (Ying et
al. 2018). The deepest candidate sets the number of rounds. Surplus rounds copy the states.
"""

import numpy as np
import torch

from .estimators.network import NetworkEstimator
from .estimators.winner import Candidates
from .graph.view import WHOLE_VIEW
from .storage.artifact import Artifact, write_artifact
from .study.job import Job
from .study.job_settings import MapReduceSettings


def run(job: Job[MapReduceSettings]) -> None:
    settings = job.settings
    trial = Candidates(settings.candidates).winner().open(settings.device)
    estimator = trial.estimator
    # A job that has no nodes, or whose model has no layers, stores an empty array.
    names = (f"shard-{number}" for number in range(settings.shards))
    shards = [Artifact(job.inputs[n], "states")["states"] for n in names if n in job.inputs]
    filled = [states for states in shards if states.size]
    previous = torch.from_numpy(np.concatenate(filled)) if filled else None
    h = None
    if settings.round is None or settings.shard is None:
        h = None if previous is None else trial.task.serving_vectors(previous)
    elif isinstance(estimator, NetworkEstimator):
        view = trial.view(WHOLE_VIEW)
        nodes = np.array_split(np.arange(view.edges.node_count), settings.shards)[settings.shard]
        if len(nodes):
            previous = None if previous is None else previous.to(estimator.device)
            network = estimator.network(view)
            h = estimator.inference(view, nodes).run_hop(network, settings.round, previous)
    states = np.empty((0, 0), np.float32) if h is None else h.cpu().numpy()
    write_artifact(job.output, "states", {"states": states}, {}, job.provenance())
