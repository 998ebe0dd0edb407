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
        shares, n_relations = self.shares, self.shares.shape[1]
        sizes = np.diff(shares.indptr)
        cells = self.targets().repeat(sizes).astype(np.int64) * n_relations + shares.indices
        weights = self.weights_or_ones().repeat(sizes) * shares.data
        totals = np.bincount(cells, weights, self.n_nodes * n_relations).astype(np.float32)
        degrees = np.where(self.weighted_degrees > 0, self.weighted_degrees, 1)
        return totals.reshape(-1, n_relations) / degrees[:, None]


def relations_of(view: View, direction: Direction, relations: Relations) -> list[Adjacency]:
    """Return an adjacency for each kind of neighbour that a model distinguishes."""
    adjacencies = []
    for edges in view.relations if relations == "separate" and view.relations else [view.edges]:
        if not edges.directed or direction == "along":
            adjacencies.append(edges)
        elif direction == "both":
            adjacencies += [edges, reversed_edges(edges)]
        else:
            adjacencies.append(
                undirected_edges(view) if edges is view.edges else to_undirected(edges)
            )
    return adjacencies


def undirected_edges(view: View) -> Adjacency:
    return view.halo.shared("undirected edges", lambda _: to_undirected(view.edges))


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
    return replace(_summed_union([edges, reversed_edges(edges)])[0], directed=False)


def _summed_union(relations: list[Adjacency]) -> tuple[Adjacency, np.ndarray, np.ndarray]:
    """Return the union with summed weights, and each input edge's id in it and weight."""
    union, edge_ids = unweighted_union(relations)
    input_weights = np.concatenate([edges.weights_or_ones() for edges in relations])
    weights = np.bincount(edge_ids, input_weights, len(union.indices)).astype(np.float32)
    return replace(union, weights=weights), edge_ids, input_weights


def relational_union(relations: list[Adjacency]) -> RelationalAdjacency:
    """Take the union of relations, recording each one's fraction of an edge's weight."""
    union, edge_ids, input_weights = _summed_union(relations)
    shape, weights = (len(union.indices), len(relations)), union.weights_or_ones()
    relation_ids = np.repeat(np.arange(len(relations)), [len(r.indices) for r in relations])
    values = input_weights / np.where(weights > 0, weights, 1)[edge_ids]
    shares = sparse.csr_array((values, (edge_ids, relation_ids)), shape)
    return RelationalAdjacency(
        union.indptr, union.indices, weights, directed=True, features=union.features, shares=shares
    )
