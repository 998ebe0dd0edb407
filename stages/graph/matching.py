"""Matching the nodes of a new graph to those that a model was trained on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .record import Adjacency
from .subgraphs import row_ranges


class Walks(NamedTuple):
    """k walks: the (k,) nodes that they start at, and the type and training index of their ends."""

    starts: np.ndarray
    types: np.ndarray
    training_index: np.ndarray


@dataclass(frozen=True, eq=False)
class NodeMatching:
    """Maps the n nodes of a new graph, with its `edges` and (n,) `types`, to training nodes.

    training_index: (n,) each node's index in the training graph, or −1 for a new node
    n_trained:      the number of nodes in the training graph
    outer:          for a subgraph, the matching of the whole stored graph
    halo_index:     with `outer`, (n,) each halo node's index in the stored graph, or −1
    """

    edges: Adjacency
    types: np.ndarray
    training_index: np.ndarray
    n_trained: int
    outer: "NodeMatching | None" = None
    halo_index: np.ndarray | None = None

    @cached_property
    def imputation(self) -> sparse.csr_array:
        """The (n, n_trained) matrix M, for which M V extends the training nodes' vectors V.

        A training node keeps its own row. A new one gets the mean of the nearest training nodes of
        its type, along edges in either direction, or zeros if there is none within two hops.
        """
        rows, columns = self._nearest(np.arange(len(self.types)))
        weights = 1 / np.bincount(rows)[rows].astype(np.float32)
        return sparse.csr_array((weights, (rows, columns)), (len(self.types), self.n_trained))

    def is_reachable(self, nodes: np.ndarray) -> np.ndarray:
        """Return the mask of the nodes whose row of `imputation` is not zero."""
        return np.bincount(self._nearest(nodes)[0], minlength=len(nodes)) > 0

    def _nearest(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return pairs of a position in `nodes` and a nearest training node, once for each walk."""
        is_new = self.training_index[nodes] < 0
        parts = [(np.flatnonzero(~is_new), self.training_index[nodes[~is_new]])]
        if self.outer and self.halo_index is not None:
            in_halo = np.flatnonzero(is_new & (self.halo_index[nodes] >= 0))
            if len(in_halo):
                rows, columns = self.outer._nearest(self.halo_index[nodes[in_halo]])
                parts.append((in_halo[rows], columns))
                is_new[in_halo] = False
        for n_hops in (1, 2):
            if not is_new.any():
                break
            starts = np.flatnonzero(is_new)
            ends = nodes[starts]
            if n_hops == 2:
                owners, ends = self._neighbours(ends)
                starts = starts[owners]
            walks = self._step(starts, ends)
            usable = (walks.training_index >= 0) & (walks.types == self.types[nodes[walks.starts]])
            parts.append((walks.starts[usable], walks.training_index[usable]))
            is_new[parts[-1][0]] = False
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def _neighbours(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matrix = self.edges.neighbours if self.edges.directed else self.edges
        owners, positions = row_ranges(matrix.indptr, nodes)
        return owners, matrix.indices[positions]

    def _step(self, starts: np.ndarray, nodes: np.ndarray) -> Walks:
        """Extend walks from the `nodes` that they have reached. A halo node has stored edges."""
        outside = None
        if self.outer and self.halo_index is not None:
            in_halo = self.halo_index[nodes] >= 0
            if in_halo.any():
                outside = self.outer._step(starts[in_halo], self.halo_index[nodes[in_halo]])
                starts, nodes = starts[~in_halo], nodes[~in_halo]
        owners, ends = self._neighbours(nodes)
        walks = Walks(starts[owners], self.types[ends], self.training_index[ends])
        return Walks(*map(np.concatenate, zip(walks, outside, strict=True))) if outside else walks
