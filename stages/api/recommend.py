"""`graphmill recommend`: the items for a few items or users, from a saved model."""

import numpy as np
import pyarrow as pa

from graphmill.errors import GraphmillError
from graphmill.estimators.recommendations import recommendations
from graphmill.storage.models import StoredModel
from graphmill.tables.ids import places


def recommend(model: StoredModel, users: list[str], items: list[str], k: int) -> pa.Table:
    if not (items or users):
        raise GraphmillError("Say what to recommend for, with --item ID or --user ID.")
    index = model.index
    task = model.metadata.task.name
    if task != "recommend" or index is None:
        raise GraphmillError(f"The model was trained for the task {task}. Use `graphmill predict`.")
    user_type, item_type = index.types
    nodes = []
    for end, ids in enumerate((users, items)):
        found = places(pa.array([id.strip() for id in ids], pa.large_string()), index.ids_of(end))
        for id, place in zip(ids, found, strict=True):
            if place < 0:
                raise GraphmillError(f"The model knows no {index.types[end]} with the id {id!r}.")
            nodes.append(index.ends[end][place])
            if end == 0 and nodes[-1] not in index.history[:, 0]:
                raise GraphmillError(f"The {user_type} {id!r} has no {item_type} yet.")
    return recommendations(index, np.unique(nodes), k)
