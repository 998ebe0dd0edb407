"""Stage: list the recommendations for every item and every board."""

import numpy as np

from graphmill.graph.artifact import Artifact
from graphmill.graph.nearest import recommendations
from graphmill.graph.served import Served
from graphmill.job import Job
from graphmill.reporting.tables import write_parquet


def run(job: Job) -> None:
    served = Served.read(Artifact(job.inputs["model"], "model"))
    write_parquet(job.output, recommendations(served, np.union1d(*served.ends), job.settings["k"]))
