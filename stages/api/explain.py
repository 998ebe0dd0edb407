"""`graphmill explain`: the columns and the neighbours that most moved a node's prediction."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import torch

from graphmill.errors import GraphmillError
from graphmill.estimators.occlusion import Explanation
from graphmill.estimators.pipeline import Pipeline
from graphmill.graph.flatten import identities
from graphmill.tables.ids import places
from graphmill.tables.table import TEXT, quoted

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
def explain(pipeline: Pipeline, ids: Sequence[str], k: int) -> pa.Table:
    """For each id, up to k causes that have any effect, the largest first."""
    metadata = pipeline.metadata
    if metadata.task.name != "node":
        raise GraphmillError(
            f"The model was trained for the task {metadata.task.name}, and only the prediction for "
            "a node can be explained."
        )
    if not metadata.has_training_rows:
        raise GraphmillError("The model was saved without its training graph. Run its study again.")
    graph = pipeline.graph
    predicted = np.flatnonzero(np.isin(graph.types, metadata.predicted_types or graph.types))
    known = identities(graph)["id"].take(predicted).combine_chunks()
    found = places(pa.array(ids, TEXT), known)
    if (found < 0).any():
        unknown = quoted(ids[int(found.argmin())])
        raise GraphmillError(f"The model predicts for no node {unknown} of its training graph.")
    view = pipeline.view(graph)
    rows = []
    for place in found:
        explanation = Explanation(pipeline, view, int(predicted[place]))
        about = {"id": known[place], "explained": explanation.quantity, "value": explanation.value}
        rows += [about | cause._asdict() for cause in explanation.causes()[:k] if cause.effect]
    return pa.Table.from_pylist(rows, COLUMNS)
