"""The items of each board, in the order in which they joined it."""

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.graph.pairs import unordered
from graphmill.graph.record import Graph, Role
from graphmill.settings.random_split import RandomSplit
from graphmill.storage.artifact import Arrays, Metadata, nested
from graphmill.tasks.splits.pairs import PairSplit


def divide(
    graph: Graph, split: RandomSplit, views: list[str], relation: str | None = None
) -> tuple[Arrays, Metadata]:
    edges, arrays = PairSplit(graph, relation, split), Arrays()
    if edges.relation.source == edges.relation.destination or edges.relation.directed:
        raise GraphmillError(
            f"The task `recommend` needs the edges '{edges.name}' to be undirected, with a "
            "`source_type` for the users or boards and another `target_type` for the items."
        )
    # Ties are settled by a hash of the pair, so that neither ids nor other edges decide them.
    ties = unordered(edges.pairs).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    ties = (ties ^ ties >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    times = [] if edges.relation.times is None else [edges.relation.times[edges.entries]]
    for number, view in enumerate(views):
        roles = edges.roles(number)
        order = np.lexsort([ties, *times, roles, edges.pairs[:, 0]])
        examples = {"pairs": edges.pairs[order], "roles": roles[order]}
        follows = examples["roles"][1:][np.diff(examples["pairs"][:, 0]) == 0]
        for role in {Role.TRAIN, Role.VALIDATION, Role.TEST} - set(follows):
            raise GraphmillError(
                f"No {role.name.lower()} edge of '{edges.name}' follows another of the same "
                f"{edges.relation.source}, so there is no next item to predict. Give more edges."
            )
        arrays |= nested(f"examples/{number}", examples) | edges.view(view, roles)
    return arrays, edges.metadata(edges.roles(0))
