"""The items of each user, in the order in which the user took them. An item may come again."""

import numpy as np

from ...errors import GraphmillError
from ...graph.events import Events
from ...graph.pairs import hashed, pair_keys
from ...graph.record import PARTS, Graph
from ...settings.split import SplitSettings
from ...storage.artifact import Arrays, nested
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
    sequence = in_sequence(edges.examples)
    arrays = {} if times is None else {"history": edges.pairs[np.lexsort([*sequence, users])]}
    for number, (view, _) in enumerate(views):
        roles = edges.roles(number)
        order = np.lexsort([*sequence, roles, users])
        asked = roles[order][next_items(edges.pairs[order])]
        if next_item and (empty := [role for role in PARTS if role not in asked]):
            raise GraphmillError(
                f"No {empty[0].name.lower()} edge of '{edges.name}' follows another of the same "
                f"{edges.relation.source}, so there is no next item to predict. Give more edges."
            )
        examples = {"pairs": edges.pairs[order], "roles": roles[order]}
        if edges.examples.weights is not None:
            examples["weights"] = edges.examples.weights[order]
        arrays |= nested(f"examples/{number}", examples) | edges.view(view, roles)
    return arrays, edges.metadata(edges.roles(0))


def in_sequence(rows: Events) -> list[np.ndarray]:
    """Keys that sort rows by time. Ties fall by chance, and not in the order of the ids."""
    chance = hashed(pair_keys(rows.pairs(), ordered=False))
    return [chance] if rows.times is None else [chance, rows.times]


def first_times(history: np.ndarray) -> np.ndarray:
    """(k,) bool: the rows of (k, 2) user and item at which the user first takes that item."""
    first = np.zeros(len(history), bool)
    first[np.unique(pair_keys(history, ordered=True), return_index=True)[1]] = True
    return first


def next_items(history: np.ndarray) -> np.ndarray:
    """(k,) bool: the rows that can be asked for. Each is new to its user, and follows another."""
    return first_times(history) & (np.diff(history[:, 0], prepend=-1) == 0)
