"""Stage: apply a problem's winner to every node, and save it with what it predicts."""

import logging
from pathlib import Path

import numpy as np
import pyarrow as pa

from graphmill.engine.method import choose_device
from graphmill.engine.saved import SavedModel
from graphmill.engine.trial import Trial
from graphmill.errors import GraphmillError
from graphmill.graph.record import Role
from graphmill.graph.runs import read_run
from graphmill.graph.store import read_graph
from graphmill.job import Job
from graphmill.reporting.tables import write_csv, write_parquet

log = logging.getLogger(__name__)


def run(job: Job) -> None:
    candidates = [(read_run(c["run"]), c["inputs"]) for c in job.settings["candidates"]]
    winner, inputs = max(candidates, key=lambda candidate: candidate[0].merit)
    if not winner.finished:
        raise GraphmillError("Every run diverged, so there is no model. Lower the learning_rate.")
    best, settings = winner.best_seed, winner.origin["settings"]
    trial = Trial(inputs, settings, best.facts["seed"], choose_device(job.settings["device"]))
    ids = (nodes := read_graph(inputs["graph"]).nodes).ids
    output, hidden = trial.inference(np.arange(len(ids)))(trial.network(best.weights))

    roles = pa.array([None if role == Role.NONE else role.name.lower() for role in Role])
    target = trial.task.calibrated(output)
    predictions = pa.table({"id": ids, **target.columns(output)})
    predictions = predictions.add_column(3, "split", roles.take(trial.task.roles))
    units = np.ascontiguousarray(hidden.cpu().numpy().T)
    embeddings = pa.table({"id": ids} | {f"h{number}": unit for number, unit in enumerate(units)})

    paths = {Path(path).name: path for path in job.outputs}
    write_parquet(paths["predictions.parquet"], predictions)
    write_csv(paths["predictions.csv"], predictions)
    write_parquet(paths["embeddings.parquet"], embeddings)
    # Features that came as one matrix have to come so again.
    encoding = nodes.encoding or {"matrix": trial.inputs}
    learned = ids if encoding.get("stand_in") == "ids" else None
    model = SavedModel(trial.method, trial.inputs, target, best.weights, encoding, learned)
    model.write(paths["model.h5"], inputs["graph"], winner.origin | {"seed": trial.seed})
    names = (settings["model"]["name"], settings["sampler"]["name"])
    log.info("exported %s with %s, seed %d", *names, trial.seed)
