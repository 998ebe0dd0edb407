"""The nodes and edges that a request adds to a stored graph, as the scorers of links read them.

The stored graph's n nodes keep their numbers, rows and vectors. The m nodes that a request adds or
changes get the further numbers n to n + m − 1, so a changed stored node has two numbers. Rows refer
to a node by its original number, which for a new node is its only one.

A query sees the stored graph with the request's edges at its own endpoints, and the rows of the new
nodes that those lead to. So a row of the request that is linked to neither cannot affect it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.record import Adjacency, FeatureMatrix
from ..graph.subgraphs import row_ranges
from .queries import row_indices

# The bits that record in which directions an edge of the symmetrised graph exists.
FORWARDS = 1
BACKWARDS = 2
REVERSED = np.array([0, BACKWARDS, FORWARDS, FORWARDS | BACKWARDS], np.int8)


class Entries(NamedTuple):
    """Some entries of `Rows`, in coordinate form. An entry without a direction removes an edge."""

    rows: np.ndarray
    indices: np.ndarray
    directions: np.ndarray
    weights: np.ndarray

    def take(self, selection: np.ndarray) -> "Entries":
        return Entries(*(column[selection] for column in self))

    @property
    def keys(self) -> np.ndarray:
        return _keys(self.rows, self.indices)


class Rows(NamedTuple):
    """Sorted CSR rows of a symmetrised graph, with each edge's directions and log-scaled weight."""

    indptr: np.ndarray
    indices: np.ndarray
    directions: np.ndarray
    weights: np.ndarray

    def entries(self, rows: np.ndarray) -> Entries:
        """Return the entries of some rows, which are numbered by their positions in `rows`."""
        owners, selection = row_ranges(self.indptr, rows)
        return Entries(owners, *(column[selection] for column in self[1:]))

    def probabilities(self) -> np.ndarray:
        """Return the probability that a random walk takes each edge from its row's node."""
        degrees = np.diff(self.indptr)
        totals = np.add.reduceat(self.weights, self.indptr[:-1][degrees > 0])
        return self.weights / totals.repeat(degrees[degrees > 0])


def symmetrised(edges: Adjacency) -> Rows:
    # Adding 1 keeps edges of weight 0, so that both matrices below have the same non-zeros.
    indptr, indices = edges.indptr, edges.indices
    weights = 1 + np.log1p(
        np.ones(len(indices), np.float32) if edges.weights is None else edges.weights
    )
    directions = np.full(len(indices), FORWARDS | BACKWARDS, np.int8)
    if edges.directed:
        shape = edges.n_nodes, edges.n_nodes
        incoming = sparse.csr_array((np.ones_like(directions), indices, indptr), shape)
        union = sparse.csr_array(FORWARDS * incoming.T + BACKWARDS * incoming).sorted_indices()
        matrix = sparse.csr_array((weights, indices, indptr), shape)
        weights = sparse.csr_array(matrix.maximum(matrix.T)).sorted_indices().data
        indptr, indices, directions = union.indptr, union.indices, union.data.astype(np.int8)
    indptr, indices = np.require(indptr, np.int64, "W"), np.require(indices, np.int32, "W")
    return Rows(indptr, indices, directions, weights - np.float32(1 - 1e-6))


def _keys(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(np.int64) << 32 | low


def _concatenate(*parts: Entries) -> Entries:
    return Entries(*map(np.concatenate, zip(*parts, strict=True)))


def _as_rows(entries: Entries, n_rows: int) -> Rows:
    """Sort entries into rows. Of several with one row and index, the first counts."""
    entries = entries.take(np.unique(entries.keys, return_index=True)[1])
    indptr = entries.rows.searchsorted(np.arange(n_rows + 1))
    return Rows(indptr, entries.indices.astype(np.int32), *entries[2:])


class Patch(NamedTuple):
    """The `rows` of the new nodes, followed by those that replace stored rows in one query each.

    `keys` has query · 2³² + node for each of the latter, in ascending order.
    """

    rows: Rows
    keys: np.ndarray


@dataclass(frozen=True, eq=False)
class Extension:
    """The m nodes of a request, of which the first `n_new` are new.

    stored:   the rows of the stored graph
    edges:    a subgraph of s nodes with the request joined to it. It has all edges of the m nodes.
    features: (s, f) the features of the subgraph's nodes
    numbers:  (s,) their original numbers
    nodes:    (m,) the request's nodes in the subgraph
    """

    stored: Rows
    edges: Adjacency
    features: FeatureMatrix
    numbers: np.ndarray
    nodes: np.ndarray
    n_new: int

    @property
    def n_stored(self) -> int:
        return len(self.stored.indptr) - 1

    @property
    def n_nodes(self) -> int:
        return self.n_stored + len(self.nodes)

    @cached_property
    def rows(self) -> Rows:
        """The rows of the m nodes."""
        entries = symmetrised(self.edges).entries(self.nodes)
        return _as_rows(entries._replace(indices=self.numbers[entries.indices]), len(self.nodes))

    def originals(self, nodes: np.ndarray) -> np.ndarray:
        """Return the original numbers of some nodes."""
        originals = nodes.astype(np.int32)
        is_extra = nodes >= self.n_stored
        originals[is_extra] = self.numbers[self.nodes[nodes[is_extra] - self.n_stored]]
        return originals

    def take(self, stored: FeatureMatrix, extra: FeatureMatrix, nodes: np.ndarray) -> FeatureMatrix:
        """Select some nodes' rows from a matrix for the n stored nodes and one for the other m."""
        is_extra = nodes >= self.n_stored
        if is_extra.all():
            return extra[nodes - self.n_stored]
        parts = [stored[nodes[~is_extra]], extra[nodes[is_extra] - self.n_stored]]
        order = is_extra.argsort(kind="stable").argsort()
        if isinstance(stored, np.ndarray):
            return np.concatenate(parts)[order]
        return sparse.vstack(parts, format="csr")[order]

    def with_stored_rows(self, stored: np.ndarray, computed: np.ndarray) -> np.ndarray:
        """Complete the `computed` rows of the first of the m nodes by the others' `stored` rows."""
        return np.concatenate([computed, stored[self.numbers[self.nodes[len(computed) :]]]])

    def patch(self, sources: np.ndarray, pairs: sparse.csr_array | None = None) -> Patch:
        """Return the rows that queries see, given their sources and any (q, n + m) `pairs`."""
        n_stored = self.n_stored
        queries, endpoints = np.arange(len(sources)), sources
        if pairs is not None:
            queries = np.concatenate([queries, row_indices(pairs)])
            endpoints = np.concatenate([endpoints, pairs.indices])
        queries, endpoints = queries[endpoints >= n_stored], endpoints[endpoints >= n_stored]
        owners, others, directions, weights = self._changes.entries(endpoints - n_stored)
        queries, endpoints = queries[owners], self.originals(endpoints)[owners]
        changes = _concatenate(
            Entries(_keys(queries, endpoints), others, directions, weights),
            Entries(_keys(queries, others), endpoints, REVERSED[directions], weights),
        )
        changes = changes.take(np.concatenate([endpoints, others]) < n_stored)
        keys, rows = np.unique(changes.rows, return_inverse=True)
        entries = _concatenate(changes._replace(rows=rows), self.stored.entries(keys & 0xFFFFFFFF))
        entries = entries.take(np.unique(entries.keys, return_index=True)[1])
        entries = entries._replace(rows=entries.rows + self.n_new).take(entries.directions > 0)
        entries = _concatenate(self.rows.entries(np.arange(self.n_new)), entries)
        return Patch(
            Rows(entries.rows.searchsorted(np.arange(self.n_new + len(keys) + 1)), *entries[1:]),
            keys,
        )

    def neighbours(
        self, patch: Patch, queries: np.ndarray, nodes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the neighbours that nodes have in their queries, each with its node's position."""
        keys = _keys(queries, nodes)
        positions = patch.keys.searchsorted(keys)
        is_patched = np.append(patch.keys, -1)[positions] == keys
        rows = np.where(is_patched, self.n_new + positions, nodes - self.n_stored)
        return self._neighbours(patch.rows, rows, nodes)

    def own_neighbours(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the neighbours in some nodes' own rows, each with its node's position."""
        return self._neighbours(self.rows, nodes - self.n_stored, nodes)

    def _neighbours(
        self, extra: Rows, rows: np.ndarray, nodes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read each node's row of `extra`, or else, where `rows` is negative, its stored row."""
        owners, indices = [], []
        for graph, numbers, mask in ((extra, rows, rows >= 0), (self.stored, nodes, rows < 0)):
            positions, selection = row_ranges(graph.indptr, numbers[mask])
            owners.append(np.flatnonzero(mask)[positions])
            indices.append(graph.indices[selection])
        order = np.concatenate(owners).argsort(kind="stable")
        return np.concatenate(owners)[order], np.concatenate(indices)[order]

    @cached_property
    def _changes(self) -> Rows:
        """The entries in which the rows of the m nodes differ from their stored rows."""
        if self.n_new == len(self.nodes):
            return self.rows
        new = self.rows.entries(np.arange(len(self.nodes)))
        old = self.stored.entries(self.numbers[self.nodes[self.n_new :]])
        old = old._replace(rows=old.rows + self.n_new)
        _, in_new, in_old = np.intersect1d(new.keys, old.keys, True, return_indices=True)
        is_same = np.zeros(len(new.rows), bool)
        is_same[in_new] = (new.directions[in_new] == old.directions[in_old]) & (
            new.weights[in_new] == old.weights[in_old]
        )
        removed = old.take(np.delete(np.arange(len(old.rows)), in_old))
        removed = removed._replace(directions=np.zeros_like(removed.directions))
        return _as_rows(_concatenate(new.take(~is_same), removed), len(self.nodes))
