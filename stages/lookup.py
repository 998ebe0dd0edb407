"""Stage: list the recommendations for every item and every user."""

from typing import cast

import numpy as np

from graphmill.estimators.recommendations import recommendations
from graphmill.storage.embedding_index import EmbeddingIndex
from graphmill.storage.models import read_model
from graphmill.study.job import Job
from graphmill.tables.writing import write_parquet


def run(job: Job) -> None:
    index = cast(EmbeddingIndex, read_model(job.inputs["model"]).index)
    write_parquet(job.output, recommendations(index, np.union1d(*index.ends), job.settings["k"]))
