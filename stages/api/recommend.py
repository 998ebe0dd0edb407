"""`graphmill recommend`: the lists of a few users or items, from a saved model."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..data.builder import NewGraph
from ..errors import GraphmillError, unknown
from ..estimators.pipeline import Pipeline
from ..estimators.recommendations import Recommender, with_texts
from ..graph.record import Nodes
from ..io.ids import places
from ..io.table import TEXT
from .scoring import Request, new_graph

log = logging.getLogger(__name__)


def recommend(
    pipeline: Pipeline,
    users: Sequence[str],
    items: Sequence[str],
    k: int,
    request: Request | None = None,
    show: Sequence[str] = (),
) -> pa.Table:
    """`request` has any new rows. Without ids, the lists are for those that they name."""
    _check(pipeline, bool(users or items or (request and request.has_tables)))
    new = _joined(pipeline, request) if request and request.has_tables else None
    recommender = Recommender(pipeline, new)
    of_users = _numbers(recommender, 0, users)
    of_items = _numbers(recommender, 0 if recommender.of_links else 1, items)
    for id in np.array(items, object)[of_items < 0]:
        kind = recommender.types[0 if recommender.of_links else 1]
        if recommender.of_links and _numbers(recommender, 1, [id])[0] >= 0:
            raise GraphmillError(f"{id!r} is a {recommender.types[1]}. Only a {kind} has a list.")
        raise GraphmillError(
            f"The model knows no {kind} with the id {id!r}. For a new one, give its row with "
            "--nodes, or its edges with --edges."
        )
    nodes = np.unique(np.r_[of_users, of_items])
    if new and not len(nodes):
        named = new.named & np.isin(np.arange(len(new.named)), recommender.ends[0])
        nodes = np.intersect1d(np.flatnonzero(new.listed | named), recommender.everyone)
    if new and not recommender.of_links:
        _warn_of_bare_items(recommender, new)
    lists = recommender.lists(nodes, k)
    if strangers := list(dict.fromkeys(np.array(users, object)[of_users < 0])):
        log.warning(
            "The model knows nothing of %s. The list is of the most popular.", ", ".join(strangers)
        )
        popular = lists.filter(compute.field("id").is_null())
        copies = [
            popular.set_column(0, "id", pa.array([id] * len(popular), TEXT)) for id in strangers
        ]
        lists = pa.concat_tables([lists.filter(compute.field("id").is_valid()), *copies])
    return with_texts(lists, _texts(recommender.items, show), recommender.ends[1].start)


def _check(pipeline: Pipeline, is_asked: bool) -> None:
    task = pipeline.metadata.task.name
    if not is_asked:
        raise GraphmillError("Say what to recommend for, with --item ID or --user ID.")
    if task not in ("recommend", "link"):
        raise GraphmillError(f"The model was trained for the task {task}. Use `graphmill predict`.")
    if task == "link" and not pipeline.metadata.has_training_rows:
        raise GraphmillError(
            "The model was saved by Graphmill 0.1.0 without its links, which a list must leave "
            "out. Run its study again."
        )


def _joined(pipeline: Pipeline, request: Request) -> NewGraph:
    """An id that only the new edges name is a new user or item."""
    flags = {"unknown_nodes": "add"} | dict(request.flags)
    return new_graph(pipeline, Request(request.files, flags=flags, join=True), {})


def _warn_of_bare_items(recommender: Recommender, new: NewGraph) -> None:
    bare = np.intersect1d(np.flatnonzero(~new.known & ~new.listed), recommender.ends[1])
    if len(bare):
        log.warning(
            "%d of the items, such as %r, are unknown and count for nothing. Give their columns "
            "with --nodes.",
            len(bare),
            recommender.ids[bare[0]].as_py(),
        )


def _numbers(recommender: Recommender, end: int, ids: Sequence[str]) -> np.ndarray:
    """Those of some ids of the sources (0) or the items (1), and −1 for one that is unknown."""
    span = recommender.ends[end]
    found = places(
        pa.array([id.strip() for id in ids], TEXT), recommender.ids[span.start : span.stop]
    )
    return np.where(found < 0, -1, span.start + found)


def _texts(items: Nodes, show: Sequence[str]) -> pa.Table | None:
    kept = items.texts.column_names if items.texts else []
    for name in (name for name in show if name not in kept):
        choices = unknown("column", name, kept) if kept else f"the model has no column {name!r}."
        raise GraphmillError(
            f"--show: {choices} To keep one that is no feature, list it under `show` of the items' "
            "table, and run the study again."
        )
    names = list(dict.fromkeys([*items.shown, *show]))
    return items.texts.select(names) if items.texts and names else None
