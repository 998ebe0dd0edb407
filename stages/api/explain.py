"""`graphmill explain`: the columns, neighbours and tables that most moved a prediction."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch

from ..data.updates import next_time, with_targets
from ..errors import GraphmillError
from ..estimators.occlusion import Explanation
from ..estimators.pipeline import Pipeline
from ..graph.database import Database
from ..graph.flatten import identities
from ..graph.view import View
from ..io.ids import places
from ..io.table import TEXT, quoted
from .forecasting import as_of, read_time, refuse_time

COLUMNS = pa.schema(
    {
        "id": TEXT,
        "explained": TEXT,
        "value": pa.float64(),
        "kind": TEXT,
        "name": TEXT,
        "effect": pa.float64(),
    }
)


@torch.no_grad()
def explain(pipeline: Pipeline, ids: Sequence[str], k: int, at: str | None = None) -> pa.Table:
    """For each id, up to k causes that have any effect, the largest first."""
    metadata = pipeline.metadata
    if metadata.task.name not in ("node", "forecast"):
        raise GraphmillError(
            f"The model was trained for the task {metadata.task.name}, and only the prediction for "
            "a node or a forecast can be explained."
        )
    if not metadata.has_training_rows:
        raise GraphmillError("The model was saved without its training graph. Run its study again.")
    refuse_time(pipeline.graph, at)
    if isinstance(pipeline.graph, Database):
        view, nodes, names = _examples(pipeline.graph, ids, at)
    else:
        view, nodes, names = _nodes(pipeline, ids)
    rows = []
    for node, name in zip(nodes.tolist(), names, strict=True):
        explanation = Explanation(pipeline, view, node)
        about = {"id": name, "explained": explanation.quantity, "value": explanation.value}
        rows += [about | cause._asdict() for cause in explanation.causes()[:k] if cause.effect]
    return pa.Table.from_pylist(rows, COLUMNS)


def _nodes(pipeline: Pipeline, ids: Sequence[str]) -> tuple[View, np.ndarray, pa.Array]:
    """The view, the nodes in it, and their ids as the graph spells them."""
    graph = pipeline.graph
    predicted = np.flatnonzero(
        np.isin(graph.types, pipeline.metadata.predicted_types or graph.types)
    )
    known = identities(graph)["id"].take(predicted).combine_chunks()
    found = _found(ids, known, "node")
    return pipeline.view(graph), predicted[found], known.take(found)


def _examples(
    database: Database, ids: Sequence[str], at: str | None
) -> tuple[View, np.ndarray, pa.Array]:
    """With `targets` the ids are those of entities, and else those of the examples' own rows."""
    if database.forecast.origin != "targets":
        found = _found(ids, database.examples.ids, f"row of {database.forecast.table}")
        return as_of(database, at), found, database.examples.ids.take(found)
    known = database.node_types[database.entities].ids
    found = _found(ids, known, database.entities)
    time = next_time(database) if at is None else read_time(at, database)
    database, examples = with_targets(database, found, time)
    return as_of(database, at), examples, known.take(found)


def _found(ids: Sequence[str], known: pa.Array, what: str) -> np.ndarray:
    found = places(pa.array(ids, TEXT), known)
    if (found < 0).any():
        unknown = quoted(ids[int(found.argmin())])
        raise GraphmillError(f"The model predicts for no {what} {unknown} of its training graph.")
    return found
