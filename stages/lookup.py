"""Stage: list the recommendations for every item and every board."""

import numpy as np

from graphmill.estimators.nearest import recommendations
from graphmill.storage.artifact import Artifact
from graphmill.storage.embedding_index import EmbeddingIndex
from graphmill.study.job import Job
from graphmill.tables.writing import write_parquet


def run(job: Job) -> None:
    served = EmbeddingIndex.read(Artifact(job.inputs["model"], "model"))
    write_parquet(job.output, recommendations(served, np.union1d(*served.ends), job.settings["k"]))
