"""Making blocks from an adjacency, on the host: choose the edges, then number their sources."""

import numpy as np
import torch
from torch import Tensor

from ..graph.record import Adjacency
from ..ops.cpu.jit import kernel
from ..ops.cpu.order import local_groups
from ..ops.cpu.rows import select_rows, take_items
from ..ops.cpu.vector import LINE, prefetch_item
from ..ops.csr import CSR
from .block import Block


class Expander:
    """Makes the blocks of one adjacency, in time proportional to their size and not the graph's.

    It keeps a table from node to row between calls, so one expander serves one thread. The self
    loops of its blocks count `loop` times.
    """

    def __init__(self, adjacency: Adjacency, loop: float = 1.0) -> None:
        self.adjacency = adjacency
        self._loop = loop
        self._table = np.full(adjacency.node_count, -1, np.int32)

    def _weights(self, edges: np.ndarray) -> np.ndarray | None:
        return None if self.adjacency.weights is None else self.adjacency.weights[edges]

    def _loops(self, count: int) -> Tensor | None:
        return None if self._loop == 1 else torch.full((count,), self._loop, dtype=torch.float32)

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
        return Block(
            CSR.from_numpy(indptr, indices, len(nodes), None if groups is None else groups[nodes]),
            nodes=torch.from_numpy(nodes),
            edges=torch.from_numpy(edges),
            degrees=torch.from_numpy(take_items(self.adjacency.weighted_degrees, nodes)),
            weights=_tensor(self._weights(edges)),
            corrections=_tensor(corrections),
            loops=self._loops(len(destinations)),
            reused=reused,
            adjacency=self.adjacency,
        )

    def thinned(
        self,
        destinations: np.ndarray,
        indptr: np.ndarray,
        edges: np.ndarray,
        corrections: np.ndarray,
    ) -> Block:
        """The block of those among `edges` whose correction is above 0."""
        kept = np.flatnonzero(corrections > 0)
        corrections = corrections[kept].astype(np.float32, copy=False)
        return self.block(destinations, np.searchsorted(kept, indptr), edges[kept], corrections)

    def whole(self, destinations: np.ndarray, reused: bool = False) -> Block:
        """The block of all edges into `destinations`."""
        indptr, edges = select_rows(self.adjacency.indptr, destinations)
        return self.block(destinations, indptr, edges, reused=reused)

    def receptive_field(self, nodes: np.ndarray, hops: int, reused: bool = False) -> list[Block]:
        """The blocks of all edges within `hops` of the nodes, the input layer's first."""
        blocks: list[Block] = []
        for _ in range(hops):
            if blocks and len(nodes) == blocks[0].destinations:  # the field has stopped growing
                blocks.insert(0, blocks[0])
            else:
                blocks.insert(0, self.whole(nodes, reused))
                nodes = blocks[0].nodes.numpy()
        return blocks

    def induced(self, nodes: np.ndarray, subgraphs: np.ndarray | None = None) -> Block:
        """The block of all edges among `nodes`, which normalises by the degrees within it.

        `subgraphs` gives each row a subgraph, numbered from 0. Edges then stay within a subgraph,
        and a node may have a row in several.
        """
        nodes = np.ascontiguousarray(nodes, np.int32)
        if subgraphs is None:
            subgraphs = np.zeros(len(nodes), np.int64)
        order = np.argsort(subgraphs, kind="stable")
        bounds = np.r_[0, np.cumsum(np.bincount(subgraphs))]
        indptr, indices, edges = _induce(
            self.adjacency.indptr, self.adjacency.indices, nodes, order, bounds, self._table
        )
        if len(bounds) > 2:
            indptr, entries = select_rows(indptr, np.argsort(order))
            indices = indices[entries]
            edges = edges[entries]
        inside = Adjacency(indptr, indices, self._weights(edges))
        return Block(
            CSR.from_numpy(inside.indptr, inside.indices, len(nodes)),
            nodes=torch.from_numpy(nodes),
            edges=torch.from_numpy(edges),
            degrees=torch.from_numpy(inside.weighted_degrees),
            weights=_tensor(inside.weights),
            loops=self._loops(len(nodes)),
            adjacency=self.adjacency,
        )


def whole_block(adjacency: Adjacency) -> Block:
    """The block of all edges, in which node v has row v."""
    return Block(
        CSR.from_numpy(adjacency.indptr, adjacency.indices, adjacency.node_count),
        nodes=torch.arange(adjacency.node_count, dtype=torch.int32),
        edges=torch.arange(len(adjacency.indices)),
        degrees=torch.from_numpy(adjacency.weighted_degrees),
        weights=_tensor(adjacency.weights),
        reused=True,
        adjacency=adjacency,
    )


def _tensor(values: np.ndarray | None) -> Tensor | None:
    return None if values is None else torch.from_numpy(values)


@kernel
def _number(destinations: np.ndarray, sources: np.ndarray, table: np.ndarray) -> np.ndarray:
    """A block's nodes: the destinations, then the other sources. Turns `sources` into rows."""
    nodes = np.empty(1 + min(len(table), len(destinations) + len(sources)), np.int32)
    for row, node in enumerate(destinations):
        nodes[row] = node
        table[node] = row
    count = len(destinations)
    # The processor cannot predict whether a source is new, so the loop does not branch on that.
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
    most = 1
    longest = 0
    for group in range(len(bounds) - 1):
        for row in order[bounds[group] : bounds[group + 1]]:
            degree = indptr[nodes[row] + 1] - indptr[nodes[row]]
            most += min(degree, bounds[group + 1] - bounds[group])
            longest = max(longest, degree)
    found = np.empty(longest, np.int32)
    offsets = np.zeros(len(nodes) + 1, np.int64)
    indices = np.empty(most, np.int32)
    edges = np.empty(most, np.int64)
    count = 0
    for group in range(len(bounds) - 1):
        rows = order[bounds[group] : bounds[group + 1]]
        for row in rows:
            table[nodes[row]] = row
        for place, row in enumerate(rows):
            prefetch_item(indptr, nodes[rows[min(place + 16, len(rows) - 1)]])
            later = indptr[nodes[rows[min(place + 8, len(rows) - 1)]]]
            prefetch_item(sources, later)
            prefetch_item(sources, later + LINE)
            first = indptr[nodes[row]]
            last = indptr[nodes[row] + 1]
            for item in range(last - first):
                found[item] = table[np.uint32(sources[np.uint64(first + item)])]
            for item in range(last - first):
                indices[np.uint64(count)] = found[item]
                edges[np.uint64(count)] = first + item
                count += found[item] >= 0
            offsets[bounds[group] + place + 1] = count
        for row in rows:
            table[nodes[row]] = -1
    return offsets, indices[:count], edges[:count]
