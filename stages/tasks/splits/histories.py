"""The split for recommendation: each user's interactions in order of time. Items may repeat."""

import numpy as np

from ...errors import GraphmillError
from ...graph.pairs import hash_keys, pair_keys
from ...graph.record import PARTS, Events, Graph
from ...settings.task import SplitSettings
from ...storage.artifact import Arrays, add_prefix
from ...storage.splits import SplitMetadata
from .pairs import PairSplit


def make_splits(
    graph: Graph,
    split: SplitSettings,
    views: list[tuple[str, str]],
    relation: str | None = None,
    next_item: bool = True,
) -> tuple[Arrays, SplitMetadata]:
    splitter = PairSplit(graph, relation, split)
    if splitter.relation.source == splitter.relation.destination or splitter.relation.directed:
        raise GraphmillError(
            f"The task `recommend` needs the edges '{splitter.name}' to be undirected and "
            "bipartite, with the users as `source_type` and the items as `target_type`."
        )
    users = splitter.pairs[:, 0]
    times = splitter.examples.times
    sort_keys = time_sort_keys(splitter.examples)
    arrays = {} if times is None else {"history": splitter.pairs[np.lexsort([*sort_keys, users])]}
    for number, (view, _) in enumerate(views):
        roles = splitter.roles(number)
        order = np.lexsort([*sort_keys, roles, users])
        evaluated_roles = roles[order][is_next_item(splitter.pairs[order])]
        if next_item and (empty_roles := [role for role in PARTS if role not in evaluated_roles]):
            raise GraphmillError(
                f"No {splitter.relation.source} has a {empty_roles[0].name.lower()} edge of "
                f"'{splitter.name}' to a new item after an earlier edge, so there is no next item "
                "to predict. Give more edges."
            )
        examples = {"pairs": splitter.pairs[order], "roles": roles[order]}
        if splitter.examples.weights is not None:
            examples["weights"] = splitter.examples.weights[order]
        arrays |= add_prefix(f"examples/{number}", examples) | splitter.view(number, view, roles)
    return arrays, splitter.metadata(splitter.roles(0))


def time_sort_keys(rows: Events) -> list[np.ndarray]:
    """Return `np.lexsort` keys that sort rows by time. Ties are broken by a hash, not by id."""
    tie_breaker = hash_keys(pair_keys(rows.pairs(), ordered=False))
    return [tie_breaker] if rows.times is None else [tie_breaker, rows.times]


def is_first_interaction(history: np.ndarray) -> np.ndarray:
    """Return the mask of the (k, 2) user–item rows in which a pair first occurs."""
    is_first = np.zeros(len(history), bool)
    is_first[np.unique(pair_keys(history, ordered=True), return_index=True)[1]] = True
    return is_first


def is_next_item(history: np.ndarray) -> np.ndarray:
    """Return the mask of the rows whose item is new to its user and is not the user's first."""
    return is_first_interaction(history) & (np.diff(history[:, 0], prepend=-1) == 0)
