"""`graphmill recommend`: the items for a few items or boards, from a saved model."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from graphmill.errors import GraphmillError
from graphmill.estimators.nearest import recommendations
from graphmill.storage.artifact import Artifact
from graphmill.storage.embedding_index import EmbeddingIndex


def recommend(path: Path, items: list[str], boards: list[str], k: int) -> pa.Table:
    if not (items or boards):
        raise GraphmillError("Say what to recommend for, with --item ID or --user ID.")
    if not path.is_file():
        raise GraphmillError(f"There is no file {path}.")
    model = Artifact(path, "model")
    if (task := model.metadata["task"]["name"]) != "recommend":
        raise GraphmillError(f"{path} was trained for the task {task}. Use `graphmill predict`.")
    served, nodes = EmbeddingIndex.read(model), []
    for end, ids in enumerate((boards, items)):
        numbers = served.numbers(pa.array([own.strip() for own in ids], pa.large_string()), end)
        for own, number in zip(ids, numbers, strict=True):
            if number < 0:
                raise GraphmillError(f"The model knows no {served.types[end]} with the id {own!r}.")
            if not end and number not in served.history[:, 0]:
                raise GraphmillError(f"The {served.types[0]} {own!r} has no {served.types[1]} yet.")
        nodes += numbers.tolist()
    return recommendations(served, np.unique(nodes), k)
