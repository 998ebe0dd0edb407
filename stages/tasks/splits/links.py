"""Edges to foretell. Each held-out one is matched by a pair that is no edge at all."""

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.graph.pairs import among, unordered
from graphmill.graph.record import Graph, Role
from graphmill.settings.random_split import RandomSplit
from graphmill.storage.artifact import Arrays, Metadata, nested
from graphmill.tasks.splits.pairs import PairSplit, ends_of

ROUNDS = 50


def divide(
    graph: Graph, split: RandomSplit, views: list[str], relation: str | None = None
) -> tuple[Arrays, Metadata]:
    edges, arrays = PairSplit(graph, relation, split), Arrays()
    ends = np.array(ends_of(graph, edges.relation))
    for number, view in enumerate(views):
        pairs, roles = [edges.pairs], [own := edges.roles(number)]
        for role in (Role.VALIDATION, Role.TEST):
            random = np.random.default_rng([split.seed, number, role])
            pairs.append(_unlinked(ends, edges.linked, int((own == role).sum()), random))
            roles.append(np.full(len(pairs[-1]), role, np.int8))
        examples = {"pairs": np.concatenate(pairs), "roles": np.concatenate(roles)}
        examples["targets"] = (np.arange(len(examples["pairs"])) < len(own)).astype(np.int8)
        arrays |= nested(f"examples/{number}", examples) | edges.view(view, own)
    return arrays, edges.metadata(edges.roles(0))


def _unlinked(
    ends: np.ndarray, linked: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Up to `count` distinct pairs, drawn uniformly among those that are no edge either way."""
    found = np.empty((0, 2), np.int32)
    for _ in range(ROUNDS):
        drawn = random.integers(ends[:, 0], ends[:, 1], (2 * count, 2), np.int32)
        free = (drawn[:, 0] != drawn[:, 1]) & ~among(unordered(drawn), linked)
        found = np.r_[found, drawn[free]]
        found = found[np.sort(np.unique(unordered(found), return_index=True)[1])[:count]]
        if len(found) == count:
            break
    if not len(found):
        raise GraphmillError(
            "Nearly every pair of nodes is linked, so there is nothing to predict."
        )
    return found
