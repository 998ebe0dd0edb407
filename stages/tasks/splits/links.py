"""The split for link prediction. Each held-out edge is matched by one negative pair."""

import numpy as np

from ...errors import GraphmillError
from ...graph.pairs import drop_existing_edges, pair_keys
from ...graph.record import Graph, Role
from ...settings.task import SplitSettings
from ...storage.artifact import Arrays, add_prefix
from ...storage.splits import SplitMetadata
from .pairs import PairSplit

MAX_ROUNDS = 50


def make_splits(
    graph: Graph, split: SplitSettings, views: list[tuple[str, str]], relation: str | None = None
) -> tuple[Arrays, SplitMetadata]:
    splitter = PairSplit(graph, relation, split, distinct=True)
    metadata = splitter.metadata(splitter.roles(0))
    edge_keys = np.unique(pair_keys(splitter.edges.pairs(), metadata.is_ordered))
    arrays = Arrays()
    for number, (view, _) in enumerate(views):
        link_roles = splitter.roles(number)
        pairs = [splitter.pairs]
        roles = [link_roles]
        for role in (Role.VALIDATION, Role.TEST):
            random = np.random.default_rng([split.seed, number, role])
            n_negatives = int((link_roles == role).sum())
            pairs.append(_sample_negatives(metadata, edge_keys, n_negatives, random))
            roles.append(np.full(len(pairs[-1]), role, np.int8))
        examples = {"pairs": np.concatenate(pairs), "roles": np.concatenate(roles)}
        examples["targets"] = (np.arange(len(examples["pairs"])) < len(link_roles)).astype(np.int8)
        if splitter.times is not None:
            examples["times"] = np.full(len(examples["pairs"]), np.inf)
            examples["times"][: len(link_roles)] = splitter.times
        arrays |= add_prefix(f"examples/{number}", examples)
        arrays |= splitter.view(number, view, link_roles)
    n_links = sum(metadata.sizes[:2]) / (split.train + split.validation)
    details = {"density": n_links / metadata.n_possible_pairs, "refitted_edges": splitter.encoders}
    return arrays, metadata.model_copy(update=details)


def _sample_negatives(
    metadata: SplitMetadata, edge_keys: np.ndarray, n_negatives: int, random: np.random.Generator
) -> np.ndarray:
    """Draw up to `n_negatives` distinct pairs uniformly, excluding the `edge_keys`."""
    starts, stops = np.array(metadata.ends).T
    negatives = np.empty((0, 2), np.int32)
    for _ in range(MAX_ROUNDS):
        drawn_pairs = random.integers(starts, stops, (2 * n_negatives, 2), np.int32)
        negatives = np.r_[
            negatives, drop_existing_edges(drawn_pairs, edge_keys, metadata.is_ordered)
        ]
        _, first = np.unique(pair_keys(negatives, metadata.is_ordered), return_index=True)
        negatives = negatives[np.sort(first)[:n_negatives]]
        if len(negatives) == n_negatives:
            break
    if not len(negatives):
        raise GraphmillError("Nearly all pairs of nodes are linked, so no negatives can be drawn.")
    return negatives
