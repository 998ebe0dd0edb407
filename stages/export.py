"""Stage: apply a problem's winner to the graph, and save it with what it predicts."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from graphmill.estimators.trial import Trial
from graphmill.estimators.winner import choose_winner
from graphmill.graph.flatten import identities
from graphmill.graph.record import Graph
from graphmill.graph.view import WHOLE_VIEW
from graphmill.runner.publishing import publishing
from graphmill.storage.artifact import Artifact
from graphmill.storage.embedding_index import EmbeddingIndex
from graphmill.storage.models import ModelMetadata, StoredModel, write_model
from graphmill.storage.views import read_encoded_graph
from graphmill.study.job import Job
from graphmill.tables.collection import with_graph_column
from graphmill.tables.writing import write_csv, write_parquet
from graphmill.tasks.base import BaseTask, Outputs
from graphmill.tasks.targets.kinds import Target, stored_target
from graphmill.tasks.targets.vectors import Vectors

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    trial, provenance = choose_winner(job.settings)
    task = trial.task
    graph = read_encoded_graph(trial.inputs, trial.evaluation_view_name)
    names = identities(graph)
    if graph.collection and task.graph_index is not None:
        names = pa.table({"id": graph.collection.graphs.ids})
    everyone = np.arange(len(graph.types))
    outputs = trial.estimator.predict(trial.evaluation_view, everyone)
    target, predictions = task.predictions(outputs, names)

    index = None
    if task.metadata.relation:
        # The held-out edges have served their purpose, so what is asked from now on may use them.
        trial.estimator = trial.estimator.updated(trial.view(WHOLE_VIEW))
        outputs = _reduced(job) or trial.estimator.predict(trial.view(WHOLE_VIEW), everyone)
        target = task.target_for_export(target, outputs)
        index = _index(graph, task, outputs)
    units = Vectors().columns(task.embeddings(outputs))
    embeddings = pa.table([*names.columns, *units.values()], [*names.column_names, *units])

    model = replace(_model(trial, graph, target), index=index, provenance=provenance)
    with publishing(job) as paths:
        write_parquet(paths["predictions.parquet"], predictions)
        write_csv(paths["predictions.csv"], predictions)
        write_parquet(paths["embeddings.parquet"], embeddings)
        write_model(paths["model.h5"], model)
    settings = trial.settings
    log.info("exported %s with %s, seed %d", settings.model.name, settings.sampler.name, trial.seed)


def _reduced(job: Job) -> Outputs | None:
    """The embeddings that the stage `mapreduce` made, if it made any."""
    if "embeddings" not in job.inputs:
        return None
    states = Artifact(job.inputs["embeddings"])["states"]
    return Outputs(torch.from_numpy(states)) if states.size else None


def _index(graph: Graph, task: BaseTask, outputs: Outputs) -> EmbeddingIndex:
    relation = graph.relations[str(task.metadata.relation)]
    types = [relation.source, relation.destination]
    return EmbeddingIndex(
        ids=identities(graph)["id"].combine_chunks(),
        ends=list(map(graph.span, types)),
        types=types,
        vectors=outputs.vectors.cpu().numpy(),
        affinity=outputs.affinity,
        history=task.history(),
    )


def _model(trial: Trial, graph: Graph, target: Target) -> StoredModel:
    estimator = trial.estimator
    split = trial.split.metadata
    metadata = ModelMetadata(
        task=trial.settings.task,
        model=trial.settings.model,
        sampler=trial.settings.sampler,
        estimator=estimator.state.metadata,
        target=stored_target(target),
        relation=split.relation,
        pair_features=trial.split.features is not None,
        predicted_types=[]
        if isinstance(target, Vectors)
        else split.labelled_types + split.transfer_types,
    )
    carried = {name: t for name, t in estimator.transforms().items() if t.carried}
    graph = with_graph_column(graph.without_cells(), trial.task.graph_index is not None)
    return StoredModel(
        metadata, graph, estimator.state.arrays, trial.evaluation_view.outputs_of(carried)
    )
