"""Which labels a saved model has learned, so that no later study is tested on them."""

import numpy as np
import pyarrow as pa

from ..errors import GraphmillError
from ..graph.flatten import identities
from ..graph.record import Graph, Role
from ..io.ids import places
from ..storage.artifact import Arrays
from ..storage.models import StoredModel
from ..storage.splits import Split

# Rows with the same ids are the same rows if this share of each class has the same label.
AGREEMENT = 0.9


def labelled_examples(split: Split, chosen: np.ndarray) -> Arrays:
    """Of a mask of examples: the `labels`, and the `ends`, which are (k, 1) or (k, 2) numbers.

    The rows of an edge table also have their `rows` in it, because a pair may repeat.
    """
    ends = split.pairs[chosen] if len(split.pairs) else np.flatnonzero(chosen)[:, None]
    rows = np.zeros(len(ends), np.int64) if split.rows is None else split.rows[chosen]
    return {"ends": ends, "rows": rows, "labels": split.labels[chosen]}


def refuse_leak(initial: StoredModel, graph: Graph, split: Split) -> None:
    """Raise an error if `initial` has learned labels that the split holds out."""
    old = initial.learned
    new = labelled_examples(split, split.roles >= Role.VALIDATION)
    if not old or old["ends"].shape[1] != new["ends"].shape[1]:
        return
    of_graphs = split.graph_index is not None
    if of_graphs != (initial.metadata.task.name == "graph"):
        return
    renumbered = places(_ids(initial.graph, of_graphs), _ids(graph, of_graphs))[old["ends"]]
    keys = np.column_stack([np.r_[renumbered, new["ends"]], np.r_[old["rows"], new["rows"]]])
    numbers = np.unique(keys, axis=0, return_inverse=True)[1]
    old_numbers, new_numbers = np.split(numbers, [len(renumbered)])
    _, there, here = np.intersect1d(old_numbers, new_numbers, return_indices=True)

    learned = _spelled(old["labels"][there], initial.metadata.target.get("names"))
    held_out = _spelled(new["labels"][here], split.metadata.classes)
    groups = held_out if split.metadata.classes else np.zeros(len(here))
    same = learned == held_out
    if len(here) and all(same[groups == g].mean() >= AGREEMENT for g in np.unique(groups)):
        raise GraphmillError(
            f"`initial` has learned the labels of {len(here):,} examples that this study holds "
            "out, so its scores would be too high. Use the split that `initial` was trained with "
            "and a model saved without `refit`, or hold out other rows."
        )


def _ids(graph: Graph, of_graphs: bool) -> pa.Array:
    if of_graphs and graph.collection:
        return graph.collection.graphs.ids
    return identities(graph)["id"].combine_chunks()


def _spelled(labels: np.ndarray, classes: list[str] | None) -> np.ndarray:
    """(k,) text, so that two studies' labels compare whatever the order of their classes."""
    if not classes:
        return labels.astype(str)
    names = np.array(classes)
    if labels.ndim == 1:
        return names[labels]
    return np.array([str(sorted(names[row == 1])) for row in labels], str)
