"""Stage: embed the whole graph with a problem's winner, a layer and a shard at a time.

A map job computes one round for its shard, from all shards of the round before. So no state is
computed twice. The reduce job joins the shards, and gives each board the mean of its items (Ying et
al. 2018). The rounds are as many as the deepest candidate needs, and the spare ones pass states on.
"""

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import normalize

from graphmill.estimators.choice import choose_winner
from graphmill.estimators.network_trial import NetworkTrial
from graphmill.graph.view import WHOLE_VIEW
from graphmill.runner.provenance import provenance_of
from graphmill.storage.artifact import Artifact, write_artifact
from graphmill.study.job import Job


def run(job: Job) -> None:
    trial, weights, _ = choose_winner(job.settings)
    count, shards = len(trial.task.input.view.visible), job.settings["shards"]
    earlier = [job.inputs[name] for n in range(shards) if (name := f"shard-{n}") in job.inputs]
    pieces = [states for path in earlier if (states := Artifact(path, "states")["states"]).size]
    h = torch.from_numpy(np.concatenate(pieces)).to(trial.device) if pieces else None
    if "round" not in job.settings:
        h = None if h is None else _with_boards(normalize(h.cpu()), trial.task.history())
    elif isinstance(trial, NetworkTrial):  # a classical method has no layers
        nodes = np.array_split(np.arange(count), shards)[job.settings["shard"]]
        inference, network = trial.inference(WHOLE_VIEW, nodes), trial.network(weights)
        h = inference.round(network, job.settings["round"], h) if len(nodes) else None
    states = np.empty((0, 0), np.float32) if h is None else h.cpu().numpy()
    write_artifact(job.output, "states", {"states": states}, {}, provenance_of(job))


def _with_boards(z: torch.Tensor, history: np.ndarray) -> torch.Tensor:
    holds = sparse.csr_array((np.ones(len(history), np.float32), history.T), shape=(len(z), len(z)))
    boards = np.unique(history[:, 0])
    z[boards] = normalize(torch.from_numpy(holds[boards] @ z.numpy()))
    return z
