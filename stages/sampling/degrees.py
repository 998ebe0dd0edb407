"""The degree of a predicted row: how much of the graph, or of the past, its prediction rests on."""

import numpy as np

from ..graph.view import View
from .history import History


def degrees_of(view: View, nodes: np.ndarray) -> np.ndarray:
    """Return the (k,) degrees of (k,) nodes, or the smaller degree of each of (k, 2) pairs.

    In a database, an example's degree is the number of earlier rows that reference its entity. An
    example with several foreign keys counts the entity that has the fewest.
    """
    if not view.database:
        degrees = view.edges.degrees[nodes]
        return degrees if nodes.ndim == 1 else degrees.min(axis=1)
    history = History(view)
    examples = history.example_rows(nodes)
    cutoffs = history.cutoffs(examples)
    by_key = []
    for key in history.keys_from(history.forecast.table):
        entities = history.parents(key, examples, cutoffs)
        by_key.append(np.zeros(len(nodes), np.int64))
        for child_key in history.keys_to(key.referenced_table):
            by_key[-1] += history.timeline(child_key).counts(entities, cutoffs)
    return np.min(by_key, axis=0) if by_key else np.zeros(len(nodes), np.int64)
