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
    names = (f"shard-{shard}" for shard in range(settings.shards))
    shards = [Artifact(job.inputs[n], "states")["states"] for n in names if n in job.inputs]
    non_empty = [states for states in shards if states.size]
    h_in = torch.from_numpy(np.concatenate(non_empty)) if non_empty else None
    h = None
    if settings.round is None or settings.shard is None:
        h = None if h_in is None else trial.task.serving_vectors(h_in)
    elif isinstance(estimator, NetworkEstimator):
        view = trial.view(WHOLE_VIEW)
        nodes = np.array_split(np.arange(view.edges.n_nodes), settings.shards)[settings.shard]
        if len(nodes):
            h_in = None if h_in is None else h_in.to(estimator.device)
            network = estimator.network(view)
            h = estimator.inference(view, nodes).run_hop(network, settings.round, h_in)
    states = np.empty((0, 0), np.float32) if h is None else h.cpu().numpy()
    write_artifact(job.output, "states", {"states": states}, {}, job.provenance())
