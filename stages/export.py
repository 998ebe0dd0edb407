"""Stage: apply a problem's winner to the graph, and save it with what it predicts."""

import logging

import numpy as np
import pyarrow as pa
import torch

from graphmill.estimators.choice import choose_winner
from graphmill.estimators.saved import write_model
from graphmill.graph.flatten import identities
from graphmill.graph.view import WHOLE_VIEW
from graphmill.runner.publishing import publishing
from graphmill.storage.artifact import Artifact
from graphmill.storage.embedding_index import EmbeddingIndex
from graphmill.storage.graphs import read_graph
from graphmill.study.job import Job
from graphmill.tables.writing import write_csv, write_parquet
from graphmill.tasks.base import Outputs
from graphmill.tasks.targets.vectors import Vectors

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    trial, weights, _ = winner = choose_winner(job.settings)
    graph, task = read_graph(trial.inputs["graph"]), trial.task
    names, everyone = identities(graph), np.arange(len(graph.types))
    if graph.collection and task.graph_index is not None:
        names = pa.table({"id": graph.collection.graphs.ids})
    outputs, hidden = trial.outputs(weights, trial.views[1], everyone)
    target, predictions = task.predictions(outputs, names)

    # The held-out edges have served their purpose, and whatever is asked from now on may use them.
    if (
        "embeddings" in job.inputs
        and (reduced := Artifact(job.inputs["embeddings"])["states"]).size
    ):
        outputs = Outputs(torch.from_numpy(reduced))
    elif trial.views[1] != WHOLE_VIEW:
        outputs, _ = trial.outputs(weights, WHOLE_VIEW, everyone)
    units = Vectors().columns(task.embeddings(outputs, hidden))

    served = None
    if "ends" in task.metadata:
        ends = [range(*bounds) for bounds in task.metadata["ends"]]
        types = [list(graph.node_types)[graph.types[end.start]] for end in ends]
        known = (outputs.vectors.cpu().numpy(), outputs.affinity, task.history())
        served = EmbeddingIndex(names["id"].combine_chunks(), ends, types, *known)

    embeddings = pa.table([*names.columns, *units.values()], [*names.column_names, *units])
    with publishing(job) as paths:
        write_parquet(paths["predictions.parquet"], predictions)
        write_csv(paths["predictions.csv"], predictions)
        write_parquet(paths["embeddings.parquet"], embeddings)
        write_model(paths["model.h5"], winner, graph, target, served)
    chosen = (trial.settings[part]["name"] for part in ("model", "sampler"))
    log.info("exported %s with %s, seed %d", *chosen, trial.seed)
