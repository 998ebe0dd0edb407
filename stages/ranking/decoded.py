"""Scoring by a pair decoder on the embeddings of two nodes."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ..graph.record import Adjacency
from ..nn.decoders import decode
from .paths import Paths
from .products import MIN_CANDIDATES, EmbeddingScorer
from .queries import Catalogue, Queries, row_indices
from .scorer import ConstantScorer, Scorer, top_lists

# In a catalogue of at most this many items, all are candidates.
SMALL_CATALOGUE = 300


class DecoderScorer(Scorer):
    """Reranks candidates with a decoder, which is too slow to score all pairs.

    The candidates are the items that short paths along `edges` reach, those with the nearest
    (n, width) `vectors`, and the most popular ones.
    """

    def __init__(self, vectors: Tensor, decoder: nn.Module, edges: Adjacency) -> None:
        self._vectors = vectors
        self._decoder = decoder
        self._edges = edges

    @cached_property
    def _retrievers(self) -> tuple[Paths, EmbeddingScorer]:
        vectors = self._vectors - self._vectors.mean(0)
        return Paths(self._edges), EmbeddingScorer(nn.functional.normalize(vectors).cpu().numpy())

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        is_small = len(catalogue.items) <= SMALL_CATALOGUE
        # All scores tie, and ties are broken by popularity.
        lists = top_lists(ConstantScorer(), queries, catalogue, SMALL_CATALOGUE if is_small else k)
        popular_items = lists.as_matrix(queries.excluded.shape[1])
        if is_small:
            return popular_items
        paths, embedding_scorer = self._retrievers
        by_paths = paths.candidates(queries, catalogue, max(k, MIN_CANDIDATES))
        return by_paths + embedding_scorer.candidates(queries, catalogue, k) + popular_items

    @torch.no_grad()
    def scores(self, queries: Queries, pairs: sparse.csr_array) -> np.ndarray:
        uv = np.column_stack([queries.nodes[row_indices(pairs)], pairs.indices])
        self._decoder.eval()
        return decode(self._vectors, self._decoder, uv, edges=self._edges)[:, 0].cpu().numpy()
