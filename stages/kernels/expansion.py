"""Making blocks out of a relation: choose the edges, then number their sources."""

import numpy as np

from graphmill.graph.record import Relation
from graphmill.kernels.block import Block
from graphmill.kernels.jit import kernel
from graphmill.kernels.pattern import Pattern
from graphmill.kernels.rows import select_rows


class Expander:
    """Makes the blocks of one relation, in time proportional to their size and not the graph's.

    It keeps a table from node to row between calls, so one expander serves one thread.
    """

    def __init__(self, relation: Relation) -> None:
        self.relation = relation
        self._table = np.full(relation.rows, -1, np.int32)

    def block(
        self,
        destinations: np.ndarray,
        indptr: np.ndarray,
        edges: np.ndarray,
        corrections: np.ndarray | None = None,
        reused: bool = False,
    ) -> Block:
        """The block of the `edges` chosen for distinct `destinations`, grouped by `indptr`."""
        relation = self.relation
        destinations = destinations.astype(np.int32, copy=False)
        nodes, indices = _number(destinations, relation.indices, edges, self._table)
        weights = None if relation.weights is None else relation.weights[edges]
        pattern = Pattern(indptr, indices, len(nodes))
        return Block(pattern, nodes, edges, relation.degrees[nodes], weights, corrections, reused)

    def whole(self, destinations: np.ndarray, reused: bool = False) -> Block:
        """The block of all edges into `destinations`."""
        indptr, edges = select_rows(self.relation.indptr, destinations)
        return self.block(destinations, indptr, edges, reused=reused)

    def field(self, targets: np.ndarray, hops: int, reused: bool = False) -> list[Block]:
        """The blocks of the targets' whole receptive field, the input layer's first."""
        blocks: list[Block] = []
        for _ in range(hops):
            if not blocks or len(blocks[0].nodes) > blocks[0].destinations:
                blocks.insert(0, self.whole(blocks[0].nodes if blocks else targets, reused))
            else:  # the field has stopped growing
                blocks.insert(0, blocks[0])
        return blocks

    def induced(self, nodes: np.ndarray) -> Block:
        """The block of all edges among `nodes`, which normalises by the degrees within it."""
        relation, nodes = self.relation, nodes.astype(np.int32, copy=False)
        indptr, indices, edges = _induce(relation.indptr, relation.indices, nodes, self._table)
        weights = None if relation.weights is None else relation.weights[edges]
        degrees = Relation(indptr, indices, weights).degrees
        return Block(Pattern(indptr, indices, len(nodes)), nodes, edges, degrees, weights)


def whole_block(relation: Relation) -> Block:
    """The block of a whole relation, with every node in its own row."""
    pattern = Pattern(relation.indptr, relation.indices, relation.rows)
    nodes, edges = np.arange(relation.rows, dtype=np.int32), np.arange(len(relation.indices))
    return Block(pattern, nodes, edges, relation.degrees, relation.weights, reused=True)


@kernel
def _number(
    destinations: np.ndarray, sources: np.ndarray, edges: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The destinations and then the other sources, and each edge's source as a place among them."""
    nodes = np.empty(min(len(table), len(destinations) + len(edges)), np.int32)
    for row, node in enumerate(destinations):
        nodes[row], table[node] = node, row
    # Gathering first lets the cache misses overlap.
    indices = np.empty(len(edges), np.int32)
    for entry, edge in enumerate(edges):
        indices[entry] = sources[edge]
    count = len(destinations)
    for entry, node in enumerate(indices):
        if table[node] < 0:
            nodes[count], table[node] = node, count
            count += 1
        indices[entry] = table[node]
    for node in nodes[:count]:
        table[node] = -1
    return nodes[:count], indices


@kernel
def _induce(
    indptr: np.ndarray, sources: np.ndarray, nodes: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most = 0
    for row, node in enumerate(nodes):
        table[node] = row
        most += indptr[node + 1] - indptr[node]
    offsets = np.zeros(len(nodes) + 1, np.int64)
    indices, edges = np.empty(most, np.int32), np.empty(most, np.int64)
    count = 0
    for row, node in enumerate(nodes):
        for edge in range(indptr[node], indptr[node + 1]):
            indices[count], edges[count] = table[sources[edge]], edge
            count += indices[count] >= 0
        offsets[row + 1] = count
    for node in nodes:
        table[node] = -1
    return offsets, indices[:count], edges[:count]
