"""How the nodes of a new graph relate to those that a model was trained on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .record import Adjacency

HOPS = 2


@dataclass(frozen=True, eq=False)
class NodeMatching:
    """Maps the n nodes of a new graph, with its `edges` and (n,) `types`, to training nodes.

    training_index: (n,) each node's index in the training graph, or −1 for a new node
    trained_count:  the number of nodes in the training graph
    """

    edges: Adjacency
    types: np.ndarray
    training_index: np.ndarray
    trained_count: int

    @cached_property
    def identity(self) -> sparse.csr_array:
        """(n, trained_count) indicators of the pairs that are the same node."""
        known = np.flatnonzero(self.training_index >= 0)
        ones = (np.ones(len(known), np.float32), (known, self.training_index[known]))
        return sparse.csr_array(ones, shape=(self.edges.node_count, self.trained_count))

    @cached_property
    def imputation(self) -> sparse.csr_array:
        """The (n, trained_count) matrix M, for which M V extends the training nodes' vectors V.

        A trained node keeps its own row. A new one gets the mean over the nearest trained nodes of
        its type, along edges in either direction, or zeros if there is none within two hops.
        """
        count = self.edges.node_count
        adjacency = replace(self.edges, weights=None).to_scipy()
        if self.edges.directed:
            adjacency = adjacency + adjacency.T
        new = np.flatnonzero(self.training_index < 0)
        walks = sparse.csr_array((np.ones(len(new), np.float32), (new, new)), (count, count))
        result = self.identity
        for _ in range(HOPS):
            walks = sparse.coo_array(walks @ adjacency)
            start, end = walks.coords
            usable = (self.training_index[end] >= 0) & (self.types[start] == self.types[end])
            totals = np.bincount(start[usable], walks.data[usable], count)
            weights = (walks.data[usable] / totals[start[usable]]).astype(np.float32)
            coordinates = (start[usable], self.training_index[end[usable]])
            result = result + sparse.csr_array((weights, coordinates), result.shape)
            # Only the nodes that have not reached a training node continue.
            walks = sparse.diags_array((totals == 0).astype(np.float32)) @ walks
        return sparse.csr_array(result)
