"""The items to recommend, from what a saved model serves."""

import faiss
import numpy as np
import pyarrow as pa

from graphmill.graph.affinity import chunks
from graphmill.storage.embedding_index import EmbeddingIndex

# Up to this many scores in all, comparing every pair is quicker than building a graph index.
MOST_EXACT = 10**10
LINKS = 32


def recommendations(index: EmbeddingIndex, nodes: np.ndarray, k: int) -> pa.Table:
    """For an item, the k nearest. For a user, those nearest their latest item that they lack."""
    users, taken = index.history.T
    items = index.ends[1]
    # A user without items has nothing to go by.
    nodes = nodes[_among(nodes, items) | np.isin(nodes, users)]
    is_item = _among(nodes, items)
    first = users.searchsorted(nodes)
    last = users.searchsorted(nodes, "right")
    queries = np.where(is_item, nodes, taken[last - 1])
    search = _Search(index, len(nodes))
    no_integers = np.empty(0, np.int64)
    found = [(no_integers, no_integers, no_integers, np.empty(0, np.float32))]
    # A search goes as much deeper as a history is long. Grouping by powers of two keeps one long
    # history from deepening all.
    powers = np.ceil(np.log2(np.maximum(last - first, 1))).astype(int)
    for power in np.unique(powers):
        group = np.flatnonzero(powers == power)
        depth = min(k + 2**power, len(items))
        for part in chunks(len(group), len(items)):
            rows = group[part]
            scores, near = search(queries[rows], depth)
            allowed = (near >= items.start) & (near != nodes[rows, None])
            for place in np.flatnonzero(~is_item[rows]):
                history = taken[first[rows[place]] : last[rows[place]]]
                allowed[place] &= ~np.isin(near[place], history)
            ranks = allowed.cumsum(axis=1)
            kept = allowed & (ranks <= k)
            found.append((nodes[rows][kept.nonzero()[0]], ranks[kept], near[kept], scores[kept]))
    node, rank, item, score = map(np.concatenate, zip(*found, strict=True))
    columns = {
        "id": index.ids.take(node),
        "type": pa.array(index.types).take(_among(node, items).astype(int)),
        "rank": rank,
        "item": index.ids.take(item),
        "score": score,
    }
    return pa.table(columns).take(np.lexsort((rank, node)))


def _among(nodes: np.ndarray, span: range) -> np.ndarray:
    return (nodes >= span.start) & (nodes < span.stop)


class _Search:
    """Finds each query's best items, by the affinity or else by the vectors' dot products."""

    def __init__(self, index: EmbeddingIndex, queries: int) -> None:
        self._index = index
        self._items = index.ends[1]
        if not index.affinity:
            vectors = index.vectors[self._items.start : self._items.stop]
            kind = "Flat" if queries * len(vectors) <= MOST_EXACT else f"HNSW{LINKS}"
            self._faiss = faiss.index_factory(vectors.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
            self._faiss.add(vectors)

    def __call__(self, queries: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Their scores and their numbers. Where too few are found, the number is no item's."""
        if affinity := self._index.affinity:
            rows = affinity.rows(queries, self._items)
            places = np.argsort(-rows, axis=1, kind="stable")[:, :depth]
            return np.take_along_axis(rows, places, 1), places + self._items.start
        if hasattr(self._faiss, "hnsw"):
            self._faiss.hnsw.efSearch = max(2 * LINKS, 2 * int(depth))
        scores, places = self._faiss.search(self._index.vectors[queries], int(depth))
        return scores, places + self._items.start
