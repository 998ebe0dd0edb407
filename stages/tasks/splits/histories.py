"""The split for recommendation: each user's interactions in order of time. Items may repeat."""

import numpy as np

from ...errors import GraphmillError
from ...graph.events import Events
from ...graph.pairs import hashed, pair_keys
from ...graph.record import PARTS, Graph
from ...settings.split import SplitSettings
from ...storage.artifact import Arrays, add_prefix
from ...storage.splits import SplitMetadata
from .pairs import PairSplit


def divide(
    graph: Graph,
    split: SplitSettings,
    views: list[tuple[str, str]],
    relation: str | None = None,
    next_item: bool = True,
) -> tuple[Arrays, SplitMetadata]:
    edges = PairSplit(graph, relation, split)
    if edges.relation.source == edges.relation.destination or edges.relation.directed:
        raise GraphmillError(
            f"The task `recommend` needs the edges '{edges.name}' to be undirected, with a "
            "`source_type` for the users or boards and another `target_type` for the items."
        )
    users = edges.pairs[:, 0]
    times = edges.examples.times
    sequence = time_sort_keys(edges.examples)
    arrays = {} if times is None else {"history": edges.pairs[np.lexsort([*sequence, users])]}
    for number, (view, _) in enumerate(views):
        roles = edges.roles(number)
        order = np.lexsort([*sequence, roles, users])
        evaluated = roles[order][is_next_item(edges.pairs[order])]
        if next_item and (empty := [role for role in PARTS if role not in evaluated]):
            raise GraphmillError(
                f"No {empty[0].name.lower()} edge of '{edges.name}' follows another of the same "
                f"{edges.relation.source}, so there is no next item to predict. Give more edges."
            )
        examples = {"pairs": edges.pairs[order], "roles": roles[order]}
        if edges.examples.weights is not None:
            examples["weights"] = edges.examples.weights[order]
        arrays |= add_prefix(f"examples/{number}", examples) | edges.view(view, roles)
    return arrays, edges.metadata(edges.roles(0))


def time_sort_keys(rows: Events) -> list[np.ndarray]:
    """Return `np.lexsort` keys that sort rows by time. A hash breaks ties, and not the ids."""
    tie_breaker = hashed(pair_keys(rows.pairs(), ordered=False))
    return [tie_breaker] if rows.times is None else [tie_breaker, rows.times]


def is_first_interaction(history: np.ndarray) -> np.ndarray:
    """Mask the (k, 2) user–item rows in which a pair occurs for the first time."""
    first = np.zeros(len(history), bool)
    first[np.unique(pair_keys(history, ordered=True), return_index=True)[1]] = True
    return first


def is_next_item(history: np.ndarray) -> np.ndarray:
    """Mask the rows whose item is new to its user and is not the user's first."""
    return is_first_interaction(history) & (np.diff(history[:, 0], prepend=-1) == 0)
