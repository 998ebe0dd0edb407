"""Separating the edges of a view by relation and by direction."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..settings.model import Direction, Relations
from .record import Adjacency
from .view import View


@dataclass(frozen=True, eq=False, kw_only=True)
class RelationalAdjacency(Adjacency):
    """The union of r relations, in which an edge has the sum of its weights in them.

    shares: (m, r), each relation's share of an edge's weight
    """

    shares: sparse.csr_array

    @cached_property
    def degree_shares(self) -> np.ndarray:
        """(n, r) float32: each relation's share of the weight that a node receives."""
        weights = self.to_scipy().data
        edge_ids = np.arange(len(weights))
        by_node = sparse.csr_array(
            (weights, edge_ids, self.indptr), (self.node_count, len(weights))
        )
        degrees = np.where(self.weighted_degrees > 0, self.weighted_degrees, 1)
        return (by_node @ self.shares).toarray() / degrees[:, None]


def relations_of(view: View, direction: Direction, relations: Relations) -> list[Adjacency]:
    """Return an adjacency for each kind of neighbour that a model distinguishes."""
    kinds = []
    for edges in view.relations if relations == "separate" and view.relations else [view.edges]:
        if not edges.directed or direction == "along":
            kinds.append(edges)
        elif direction == "both":
            kinds += [edges, reversed_edges(edges)]
        else:
            kinds.append(undirected(edges))
    return kinds


def reversed_edges(edges: Adjacency) -> Adjacency:
    """Reverse every edge."""
    order = np.argsort(edges.indices, kind="stable")
    sizes = np.bincount(edges.indices, minlength=edges.node_count)
    columns: dict = {name: column[order] for name, column in edges.columns().items()}
    columns["indices"] = edges.destinations()[order]
    return replace(edges, indptr=np.r_[0, np.cumsum(sizes)], **columns)


def undirected(edges: Adjacency) -> Adjacency:
    """Symmetrise the edges. A pair that is connected both ways gets the sum of the two weights."""
    if not edges.directed:
        return edges
    both = relational([edges, reversed_edges(edges)])
    return Adjacency(both.indptr, both.indices, both.weights, features=both.features)


def relational(relations: list[Adjacency]) -> RelationalAdjacency:
    """Take the union of relations. Each relation's edge features have columns of their own."""
    count = relations[0].node_count
    keys = [edges.destinations().astype(np.int64) * count + edges.indices for edges in relations]
    distinct, edge_of_row = np.unique(np.concatenate(keys), return_inverse=True)
    parts = np.concatenate([edges.to_scipy().data for edges in relations])
    weights = np.bincount(edge_of_row, parts, len(distinct)).astype(np.float32)
    numbers = np.repeat(np.arange(len(relations)), list(map(len, keys)))
    shares = parts / np.where(weights > 0, weights, 1)[edge_of_row]

    blocks = []
    for number, edges in enumerate(relations):
        if edges.features is not None:
            blocks.append(np.zeros((len(distinct), edges.feature_count), np.float32))
            blocks[-1][edge_of_row[numbers == number]] = edges.features
    return RelationalAdjacency(
        indptr=distinct.searchsorted(np.arange(count + 1) * count),
        indices=(distinct % count).astype(np.int32),
        weights=weights,
        directed=True,
        features=np.hstack(blocks) if blocks else None,
        shares=sparse.csr_array((shares, (edge_of_row, numbers)), (len(distinct), len(relations))),
    )
