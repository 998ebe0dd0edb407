"""Scoring by dot products of node embeddings."""

from typing import Any

import numpy as np
from scipy import sparse

from .lists import Lists, empty_lists, top_k
from .products import Product
from .queries import Catalogue, Queries, chunks

# Up to this many scores in all, comparing every pair is quicker than building a graph index.
MAX_EXACT_SCORES = 10**10
HNSW_LINKS = 32


class Nearest(Product):
    """Scores S = W Z Zᵀ for (n, width) embeddings Z. Large searches use faiss's HNSW index."""

    floor = -np.inf

    def __init__(self, vectors: np.ndarray) -> None:
        super().__init__([vectors, vectors.T])
        self.vectors = vectors

    def best(self, queries: Queries, catalogue: Catalogue, k: int) -> Lists:
        items = catalogue.items
        if queries.size * len(items) <= MAX_EXACT_SCORES:
            return super().best(queries, catalogue, k)
        import faiss  # which is slow to load, and only large graphs need

        width = self.vectors.shape[1]
        index: Any = faiss.index_factory(width, f"HNSW{HNSW_LINKS}", faiss.METRIC_INNER_PRODUCT)
        index.add(self.vectors[items.start : items.stop])
        lists = empty_lists(queries.size, k)
        # A search must return k items plus all excluded ones. Queries are grouped by that number,
        # in powers of two, so that one long history does not deepen every search.
        powers = np.ceil(np.log2(np.diff(queries.known.indptr).clip(1))).astype(int)
        for power in np.unique(powers):
            group = np.flatnonzero(powers == power)
            depth = int(min(k + 2**power, len(items)))
            index.hnsw.efSearch = max(2 * HNSW_LINKS, 2 * depth)
            for chunk in chunks(len(group), depth):
                batch = queries.take(group[chunk])
                scores, indices = index.search(self.embedded(batch), depth)
                valid = indices >= 0
                non_zeros = scores[valid], (valid.nonzero()[0], items.start + indices[valid])
                best = top_k(sparse.csr_array(non_zeros, batch.known.shape), batch, catalogue, k)
                lists.items[group[chunk]], lists.scores[group[chunk]] = best
        return lists
