"""Separating the edges of a view by relation and by direction."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..settings.model import Direction, Relations
from .flatten import unweighted_union
from .halo import Halo
from .record import Adjacency
from .view import View


@dataclass(frozen=True, eq=False, kw_only=True)
class RelationalAdjacency(Adjacency):
    """The union of r relations, in which an edge has the sum of its weights in them.

    shares: (m, r), each relation's fraction of an edge's weight
    """

    shares: sparse.csr_array

    @cached_property
    def degree_shares(self) -> np.ndarray:
        """The fraction of a node's weighted in-degree in each relation: (n, r) float32."""
        weights = self.to_scipy().data
        edge_ids = np.arange(len(weights))
        by_node = sparse.csr_array((weights, edge_ids, self.indptr), (self.n_nodes, len(weights)))
        degrees = np.where(self.weighted_degrees > 0, self.weighted_degrees, 1)
        return (by_node @ self.shares).toarray() / degrees[:, None]


def relations_of(view: View, direction: Direction, relations: Relations) -> list[Adjacency]:
    """Return an adjacency for each kind of neighbour that a model distinguishes."""
    adjacencies = []
    for edges in view.relations if relations == "separate" and view.relations else [view.edges]:
        if not edges.directed or direction == "along":
            adjacencies.append(edges)
        elif direction == "both":
            adjacencies += [edges, reversed_edges(edges)]
        else:
            adjacencies.append(to_undirected(edges))
    return adjacencies


def with_halo_degrees(edges: Adjacency, halo: Halo) -> Adjacency:
    """Return the edges with the degrees that the halo's nodes have in the whole graph."""
    if not halo:
        return edges
    names = ["weighted_degrees", *["degree_shares"] * isinstance(edges, RelationalAdjacency)]
    copy = replace(edges)
    # These are cached properties.
    vars(copy).update({name: halo.exchange(name, getattr(edges, name)) for name in names})
    return copy


def reversed_edges(edges: Adjacency) -> Adjacency:
    order = np.argsort(edges.indices, kind="stable")
    sizes = np.bincount(edges.indices, minlength=edges.n_nodes)
    columns: dict = {name: column[order] for name, column in edges.columns().items()}
    columns["indices"] = edges.targets()[order]
    return replace(edges, indptr=np.r_[0, np.cumsum(sizes)], **columns)


def to_undirected(edges: Adjacency) -> Adjacency:
    """Symmetrise the edges. A pair that is connected both ways gets the sum of the two weights."""
    if not edges.directed:
        return edges
    union = relational_union([edges, reversed_edges(edges)])
    return Adjacency(union.indptr, union.indices, union.weights, features=union.features)


def relational_union(relations: list[Adjacency]) -> RelationalAdjacency:
    """Take the union of relations, recording each one's fraction of an edge's weight."""
    union, edge_ids = unweighted_union(relations)
    shape = len(union.indices), len(relations)
    input_weights = np.concatenate([edges.to_scipy().data for edges in relations])
    weights = np.bincount(edge_ids, input_weights, shape[0]).astype(np.float32)
    relation_ids = np.repeat(np.arange(len(relations)), [len(r.indices) for r in relations])
    values = input_weights / np.where(weights > 0, weights, 1)[edge_ids]
    shares = sparse.csr_array((values, (edge_ids, relation_ids)), shape)
    return RelationalAdjacency(
        union.indptr, union.indices, weights, directed=True, features=union.features, shares=shares
    )
