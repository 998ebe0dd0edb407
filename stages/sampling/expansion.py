"""Making blocks out of a relation: choose the edges, then number their sources."""

import numpy as np

from graphmill.graph.record import Adjacency
from graphmill.ops.cpu.jit import kernel
from graphmill.ops.cpu.order import local_groups
from graphmill.ops.cpu.rows import select_rows, take_items
from graphmill.ops.cpu.vector import prefetch_item
from graphmill.ops.csr import CSR
from graphmill.sampling.block import Block


class Expander:
    """Makes the blocks of one relation, in time proportional to their size and not the graph's.

    It keeps a table from node to row between calls, so one expander serves one thread. The self
    loops of its blocks count `loop` times.
    """

    def __init__(self, adjacency: Adjacency, loop: float = 1.0) -> None:
        self.adjacency, self._loop = adjacency, loop
        self._table = np.full(adjacency.rows, -1, np.int32)

    def _weights(self, edges: np.ndarray) -> np.ndarray | None:
        return None if self.adjacency.weights is None else self.adjacency.weights[edges]

    def _loops(self, count: int) -> np.ndarray | None:
        return None if self._loop == 1 else np.full(count, self._loop, np.float32)

    def block(
        self,
        destinations: np.ndarray,
        indptr: np.ndarray,
        edges: np.ndarray,
        corrections: np.ndarray | None = None,
        reused: bool = False,
    ) -> Block:
        """The block of the `edges` chosen for distinct `destinations`, grouped by `indptr`."""
        destinations = destinations.astype(np.int32, copy=False)
        indices = take_items(self.adjacency.indices, edges)
        nodes = _number(destinations, indices, self._table)
        groups = local_groups(self.adjacency) if reused else None
        csr = CSR(indptr, indices, len(nodes), None if groups is None else groups[nodes])
        degrees = take_items(self.adjacency.degrees, nodes)
        factors = (self._weights(edges), corrections, self._loops(len(destinations)))
        return Block(csr, nodes, edges, degrees, *factors, reused, self.adjacency)

    def thinned(
        self,
        destinations: np.ndarray,
        indptr: np.ndarray,
        edges: np.ndarray,
        corrections: np.ndarray,
    ) -> Block:
        """The same without the edges whose correction is 0."""
        kept = np.flatnonzero(corrections > 0)
        drawn = corrections[kept].astype(np.float32, copy=False)
        return self.block(destinations, np.searchsorted(kept, indptr), edges[kept], drawn)

    def whole(self, destinations: np.ndarray, reused: bool = False) -> Block:
        """The block of all edges into `destinations`."""
        indptr, edges = select_rows(self.adjacency.indptr, destinations)
        return self.block(destinations, indptr, edges, reused=reused)

    def receptive_field(self, targets: np.ndarray, hops: int, reused: bool = False) -> list[Block]:
        """The blocks of the targets' whole receptive field, the input layer's first."""
        blocks: list[Block] = []
        for _ in range(hops):
            if not blocks or len(blocks[0].nodes) > blocks[0].destinations:
                blocks.insert(0, self.whole(blocks[0].nodes if blocks else targets, reused))
            else:  # the field has stopped growing
                blocks.insert(0, blocks[0])
        return blocks

    def induced(self, nodes: np.ndarray, groups: np.ndarray | None = None) -> Block:
        """The block of all edges among `nodes`, which normalises by the degrees within it.

        `groups` numbers disjoint subgraphs from 0. Edges then stay within a group, and a node may
        have a row in several.
        """
        nodes = nodes.astype(np.int32, copy=False)
        groups = np.zeros(len(nodes), np.int64) if groups is None else groups
        order, bounds = np.argsort(groups, kind="stable"), np.r_[0, np.cumsum(np.bincount(groups))]
        adjacency = self.adjacency
        found = _induce(adjacency.indptr, adjacency.indices, nodes, order, bounds, self._table)
        indptr, entries = select_rows(found[0], np.argsort(order))
        indices, edges = found[1][entries], found[2][entries]
        weights = self._weights(edges)
        csr, degrees = (
            CSR(indptr, indices, len(nodes)),
            Adjacency(indptr, indices, weights).degrees,
        )
        loops = self._loops(len(nodes))
        return Block(csr, nodes, edges, degrees, weights, loops=loops, adjacency=adjacency)


def whole_block(adjacency: Adjacency) -> Block:
    """The block of a whole relation, with every node in its own row."""
    csr = CSR(adjacency.indptr, adjacency.indices, adjacency.rows)
    nodes, edges = np.arange(adjacency.rows, dtype=np.int32), np.arange(len(adjacency.indices))
    plain = (csr, nodes, edges, adjacency.degrees, adjacency.weights)
    return Block(*plain, reused=True, adjacency=adjacency)


@kernel
def _number(destinations: np.ndarray, sources: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The destinations and then the other sources. `sources` become places among those."""
    nodes = np.empty(1 + min(len(table), len(destinations) + len(sources)), np.int32)
    for row, node in enumerate(destinations):
        nodes[row], table[node] = node, row
    count = len(destinations)
    # Whether a source is new cannot be foreseen, so this has no branch on it.
    for entry in range(len(sources)):
        prefetch_item(table, sources[np.uint64(min(entry + 32, len(sources) - 1))])
        node = np.uint32(sources[entry])
        known = table[node]
        new = known >> 31  # all ones for −1
        nodes[np.uint64(count)] = node
        sources[entry] = table[node] = known & ~new | count & new
        count -= new
    for node in nodes[:count]:
        table[np.uint32(node)] = -1
    return nodes[:count]


@kernel
def _induce(
    indptr: np.ndarray,
    sources: np.ndarray,
    nodes: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR with the rows in `order`, of which each stretch between `bounds` is one subgraph."""
    most, longest = 1, 0
    for group in range(len(bounds) - 1):
        for row in order[bounds[group] : bounds[group + 1]]:
            degree = indptr[nodes[row] + 1] - indptr[nodes[row]]
            most += min(degree, bounds[group + 1] - bounds[group])
            longest = max(longest, degree)
    found = np.empty(longest, np.int32)
    offsets = np.zeros(len(nodes) + 1, np.int64)
    indices, edges = np.empty(most, np.int32), np.empty(most, np.int64)
    count = 0
    for group in range(len(bounds) - 1):
        rows = order[bounds[group] : bounds[group + 1]]
        for row in rows:
            table[nodes[row]] = row
        for place, row in enumerate(rows):
            prefetch_item(sources, indptr[nodes[rows[min(place + 8, len(rows) - 1)]]])
            first, last = indptr[nodes[row]], indptr[nodes[row] + 1]
            for item in range(last - first):
                found[item] = table[np.uint32(sources[np.uint64(first + item)])]
            for item in range(last - first):
                indices[np.uint64(count)], edges[np.uint64(count)] = found[item], first + item
                count += found[item] >= 0
            offsets[bounds[group] + place + 1] = count
        for row in rows:
            table[nodes[row]] = -1
    return offsets, indices[:count], edges[:count]
