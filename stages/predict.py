"""`graphmill predict`: apply a saved model to new tables."""

import logging
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from graphmill.datasets.tables.files import is_parquet
from graphmill.datasets.tables.reuse import NewFiles, read_new_graph
from graphmill.engine.method import choose_device
from graphmill.engine.saved import SavedModel
from graphmill.errors import GraphmillError
from graphmill.graph.artifact import Artifact
from graphmill.graph.record import Graph
from graphmill.graph.store import read_graph
from graphmill.reporting.tables import write_csv, write_parquet

log = logging.getLogger(__name__)


def predict(model_path: Path, files: NewFiles, overrides: dict[str, Any], out: Path) -> None:
    """`overrides` are keys of `nodes` and `edges` that differ from those of the model's study."""
    if not (is_parquet(str(out)) or out.suffix.lower() == ".csv"):
        raise GraphmillError(f"--out {out} must end in .csv or .parquet.")
    for path in (model_path, *map(Path, files.nodes + files.edges + files.matrices)):
        if not path.is_file():
            raise GraphmillError(f"There is no file {path}.")
        if out.exists() and out.samefile(path):
            raise GraphmillError(f"--out {out} is also an input. Choose another name.")
    model = SavedModel.read(model_path, choose_device("auto"))
    # With the flag, the user has said what any id that the tables lack is to mean.
    known = None if "unknown_nodes" in overrides else _training_graph(model_path)
    ids, view, wanted = read_new_graph(files, model.encoding, overrides, model.ids, known)
    ids, output = ids.filter(wanted), model.apply(view).output[torch.from_numpy(wanted)]
    if not output.isfinite().all():
        raise GraphmillError(
            "The model's outputs overflow. Check for weights or features far larger than it saw."
        )
    write = write_parquet if is_parquet(str(out)) else write_csv
    write(out, pa.table({"id": ids, **model.target.columns(output)}))
    log.info("Wrote predictions for %s nodes to %s.", f"{len(ids):,}", out)


def _training_graph(model_path: Path) -> Graph | None:
    """None if the model has been moved away from its working folder's data/."""
    model = Artifact(model_path, "model")
    path = model_path.parent / model.facts["graph"]
    same = path.is_file() and Artifact(path).digest == model.origin["inputs"]["graph"]
    return read_graph(path) if same else None
