"""Scores that are dot products of vectors."""

from typing import Any

import numpy as np
from scipy import sparse

from .lists import Lists, best_of, empty_lists
from .products import Product
from .queries import Catalogue, Queries, chunks

# Up to this many scores in all, comparing every pair is quicker than building a graph index.
MOST_EXACT = 10**10
LINKS = 32


class Nearest(Product):
    """S = W Z Zᵀ, for (n, width) vectors Z. Very many lists come from faiss's HNSW index."""

    floor = -np.inf

    def __init__(self, vectors: np.ndarray) -> None:
        super().__init__([vectors, vectors.T])
        self.vectors = vectors

    def best(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        items = catalogue.items
        if queries.size * len(items) <= MOST_EXACT:
            return super().best(queries, catalogue, k)
        index = _hnsw(self.vectors[items.start : items.stop])
        lists = empty_lists(queries.size, k)
        # A search goes as much deeper as it must leave out. Grouping by powers of two keeps one
        # long history from deepening all.
        powers = np.ceil(np.log2(np.diff(queries.known.indptr).clip(1))).astype(int)
        for power in np.unique(powers):
            group = np.flatnonzero(powers == power)
            depth = int(min(k + 2**power, len(items)))
            index.hnsw.efSearch = max(2 * LINKS, 2 * depth)
            for part in chunks(len(group), depth):
                some = queries.take(group[part])
                scores, places = index.search(self.embedded(some), depth)
                found = places >= 0
                entries = scores[found], (found.nonzero()[0], items.start + places[found])
                best = best_of(sparse.csr_array(entries, some.known.shape), some, catalogue, k)
                lists.items[group[part]], lists.scores[group[part]] = best
        return lists


def _hnsw(vectors: np.ndarray) -> Any:
    # faiss takes time to load, and only large graphs need it.
    import faiss

    index = faiss.index_factory(vectors.shape[1], f"HNSW{LINKS}", faiss.METRIC_INNER_PRODUCT)
    index.add(vectors)
    return index
