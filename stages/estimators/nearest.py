"""The items to recommend, from what a saved model serves."""

import faiss
import numpy as np
import pyarrow as pa

from graphmill.graph.affinity import chunks
from graphmill.storage.embedding_index import EmbeddingIndex

# Up to this many scores in all, comparing every pair is quicker than building a graph index.
MOST_EXACT = 10**10
LINKS = 32


def recommendations(served: EmbeddingIndex, nodes: np.ndarray, k: int) -> pa.Table:
    """For an item, the k nearest. For a board, those nearest its latest item that it lacks."""
    (boards, held), items = served.history.T, served.ends[1]
    is_item = (nodes >= items.start) & (nodes < items.stop)
    first, last = boards.searchsorted(nodes), boards.searchsorted(nodes, "right")
    # A board without items has nothing to go by.
    nodes, is_item, first, last = (
        a[is_item | (last > first)] for a in (nodes, is_item, first, last)
    )
    queries, barred = np.where(is_item, nodes, held[last - 1]), np.maximum(last - first, 1)
    search, found = (
        _Search(served, len(nodes)),
        [(np.empty(0, np.int64),) * 3 + (np.empty(0, np.float32),)],
    )
    # By powers of two, so that one long history does not lengthen every search.
    for power in np.unique(powers := np.ceil(np.log2(barred)).astype(int)):
        group, depth = np.flatnonzero(powers == power), min(k + 2**power, len(items))
        for own in (group[part] for part in chunks(len(group), len(items))):
            scores, near = search(queries[own], depth)
            allowed = (near >= items.start) & (near != nodes[own, None])
            for row in np.flatnonzero(~is_item[own]):
                allowed[row] &= ~np.isin(near[row], held[first[own[row]] : last[own[row]]])
            ranks = allowed.cumsum(axis=1)
            kept = allowed & (ranks <= k)
            found.append((nodes[own][kept.nonzero()[0]], ranks[kept], near[kept], scores[kept]))
    owner, rank, item, score = map(np.concatenate, zip(*found, strict=True))
    kinds = pa.array(served.types).take(((owner >= items.start) & (owner < items.stop)).astype(int))
    columns = {"id": served.ids.take(owner), "type": kinds, "rank": rank}
    table = pa.table(columns | {"item": served.ids.take(item), "score": score})
    return table.take(np.lexsort((rank, owner)))


class _Search:
    def __init__(self, served: EmbeddingIndex, queries: int) -> None:
        self._served, self._items = served, served.ends[1]
        if not served.affinity:
            vectors = served.vectors[self._items.start : self._items.stop]
            kind = "Flat" if queries * len(vectors) <= MOST_EXACT else f"HNSW{LINKS}"
            self._index = faiss.index_factory(vectors.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
            self._index.add(vectors)

    def __call__(self, queries: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the numbers of each query's best items. A gap is a number below theirs."""
        if affinity := self._served.affinity:
            rows = affinity.rows(queries, self._items)
            places = np.argsort(-rows, axis=1, kind="stable")[:, :depth]
            return np.take_along_axis(rows, places, 1), places + self._items.start
        if hasattr(self._index, "hnsw"):
            self._index.hnsw.efSearch = max(2 * LINKS, 2 * int(depth))
        scores, places = self._index.search(self._served.vectors[queries], int(depth))
        return scores, places + self._items.start
