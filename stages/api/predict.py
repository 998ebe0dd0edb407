"""`graphmill predict`: apply a saved model to new tables, or to pairs of nodes."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from graphmill.errors import GraphmillError
from graphmill.estimators.saved import SavedModel
from graphmill.graph.collection import require_apart
from graphmill.graph.record import Graph
from graphmill.storage.artifact import Artifact
from graphmill.storage.graphs import read_graph
from graphmill.tables.collection import graph_index_of
from graphmill.tables.files import is_parquet
from graphmill.tables.reuse import NewFiles, NewGraph, read_new_graph, read_pairs
from graphmill.tables.writing import write_csv, write_parquet
from graphmill.tasks.base import Outputs
from graphmill.tasks.graph import graph_outputs
from graphmill.tasks.pairs import pair_outputs
from graphmill.training.devices import choose_device

log = logging.getLogger(__name__)


def predict(
    model_path: Path, files: NewFiles, pairs: str | None, overrides: dict[str, Any], out: Path
) -> None:
    """`overrides` are keys of `nodes` and `edges` that differ from those of the model's study."""
    if not (is_parquet(str(out)) or out.suffix.lower() == ".csv"):
        raise GraphmillError(f"--out {out} must end in .csv or .parquet.")
    tables = files.nodes + files.edges + files.matrices + ([pairs] if pairs else [])
    for path in (model_path, *map(Path, tables)):
        if not path.is_file():
            raise GraphmillError(f"There is no file {path}.")
        if out.exists() and out.samefile(path):
            raise GraphmillError(f"--out {out} is also an input. Choose another name.")
    model = SavedModel(model_path, choose_device("auto"))
    _check_request(model, files, pairs)
    if pairs:
        names, output = _for_pairs(model, files, pairs, overrides)
    else:
        names, output = _for_rows(model, files, overrides)
    if not output.isfinite().all():
        raise GraphmillError(
            "The model's outputs overflow. Check for weights or features far larger than it saw."
        )
    write = write_parquet if is_parquet(str(out)) else write_csv
    write(out, pa.table(names | model.target.columns(output)))
    log.info("Wrote %s rows of predictions to %s.", f"{len(output):,}", out)


def _check_request(model: SavedModel, files: NewFiles, pairs: str | None) -> None:
    trained, of_pairs = (
        f"The model was trained for the task {model.task}.",
        model.task in ("link", "edge"),
    )
    if model.task == "recommend":
        raise GraphmillError(f"{trained} Use `graphmill recommend`.")
    if of_pairs != bool(pairs):
        raise GraphmillError(f"{trained} {'Give it' if of_pairs else 'Leave out'} --pairs.")
    if bool(files.nodes) != bool(files.edges) or not (files.nodes or pairs):
        raise GraphmillError(f"Give both --nodes and --edges{', or neither' if pairs else ''}.")


def _applied(
    model: SavedModel, files: NewFiles, overrides: dict[str, Any]
) -> tuple[NewGraph, Outputs]:
    """The tables' graph, and the outputs of all its nodes."""
    model.method()  # so that a refusal comes before any fault in the tables
    # With the flag, the user has said what any id that the tables lack is to mean.
    alone = "unknown_nodes" in overrides or model.encoding["nodes"]["graph"]
    known = None if alone else _training_graph(model.artifact)
    new = read_new_graph(files, model.encoding, overrides, model.ids, known)
    return new, model.apply(new.view)


def _for_rows(
    model: SavedModel, files: NewFiles, overrides: dict[str, Any]
) -> tuple[dict[str, pa.Array], torch.Tensor]:
    """For each node that was asked for, or each graph of a collection."""
    new, outputs = _applied(model, files, overrides)
    if model.shape.per_graph is None:
        return {"id": new.ids.filter(new.wanted)}, outputs.vectors[torch.from_numpy(new.wanted)]
    ids, graph_index = graph_index_of(new.graphs)
    require_apart(new.view.edges, graph_index, new.ids)
    return {"id": ids}, graph_outputs(outputs, graph_index)


@torch.no_grad()
def _for_pairs(
    model: SavedModel, files: NewFiles, path: str, overrides: dict[str, Any]
) -> tuple[dict[str, pa.Array], torch.Tensor]:
    served, outputs = model.served()
    if files.nodes:
        new, outputs = _applied(model, files, overrides)
        served = replace(served, ids=new.ids, ends=[range(len(new.ids))] * 2)
    columns = read_pairs(path, model.artifact.metadata["pairs"], overrides, served.ids)
    numbers = [served.numbers(column.cells, end) for end, column in enumerate(columns)]
    for column, own, kind in zip(columns, numbers, served.types, strict=True):
        column.forbid(
            own < 0, f"is the id of no {kind} in the graph. Correct it, or remove the row."
        )
    names = {"source": columns[0].cells, "target": columns[1].cells}
    return names, pair_outputs(outputs, np.column_stack(numbers))


def _training_graph(model: Artifact) -> Graph | None:
    """None if the model has been moved away from its working folder's data/."""
    path = model.path.parent / model.metadata["graph"]
    same = path.is_file() and Artifact(path).digest == model.provenance["inputs"]["graph"]
    return read_graph(path) if same else None
