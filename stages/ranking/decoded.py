"""Scoring by a pair decoder on the embeddings of two nodes."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ..graph.record import Adjacency
from ..nn.decoders import decode
from .extension import Extension
from .paths import Paths
from .products import MIN_CANDIDATES, EmbeddingScorer
from .queries import Catalogue, Queries, row_indices
from .scorer import Scorer, most_popular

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
        self.width = vectors.shape[1]

    @cached_property
    def _centre(self) -> Tensor:
        return self._vectors.mean(0)

    @cached_property
    def _retrievers(self) -> tuple[Paths, Scorer]:
        return Paths(self._edges), EmbeddingScorer(self._directions(self._vectors))

    def _directions(self, vectors: Tensor) -> np.ndarray:
        return nn.functional.normalize(vectors - self._centre).cpu().numpy()

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        is_small = len(catalogue.items) <= SMALL_CATALOGUE
        lists = most_popular(queries, catalogue, SMALL_CATALOGUE if is_small else k)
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
        vectors, uv, edges = self._operands(uv)
        return decode(vectors, self._decoder, uv, edges=edges)[:, 0].cpu().numpy()

    def extended(self, extension: Extension, vectors: np.ndarray) -> Scorer:
        return ExtendedDecoderScorer(self, extension, vectors)

    def _operands(self, pairs: np.ndarray) -> tuple[Tensor, np.ndarray, Adjacency]:
        """Return the vectors to decode from, the (k, 2) pairs among them, and their edges."""
        return self._vectors, pairs, self._edges


class ExtendedDecoderScorer(DecoderScorer):
    """Decodes from the vectors of a request's nodes and of the stored ones."""

    def __init__(self, stored: DecoderScorer, extension: Extension, vectors: np.ndarray) -> None:
        self._stored = stored
        self._decoder = stored._decoder
        self._extension = extension
        self._computed = stored._vectors.new_tensor(vectors)

    @cached_property
    def _retrievers(self) -> tuple[Paths, Scorer]:
        paths, embedding_scorer = self._stored._retrievers
        directions = self._stored._directions(self._computed)
        return paths.extended(self._extension), embedding_scorer.extended(
            self._extension, directions
        )

    def _operands(self, pairs: np.ndarray) -> tuple[Tensor, np.ndarray, Adjacency]:
        """Return the subgraph of the pairs' endpoints and of their possible common neighbours."""
        extension = self._extension
        nodes = np.union1d(pairs, extension.own_neighbours(np.unique(pairs[:, 0]))[1])
        owners, neighbours = extension.own_neighbours(nodes)
        positions = nodes.searchsorted(neighbours)
        is_inside = nodes.take(positions, mode="clip") == neighbours
        indptr = owners[is_inside].searchsorted(np.arange(len(nodes) + 1))
        # The computed nodes have the first numbers after the stored ones.
        rows = nodes - extension.n_stored
        is_computed = (rows >= 0) & (rows < len(self._computed))
        vectors = self._stored._vectors[np.where(is_computed, 0, extension.originals(nodes))]
        vectors[is_computed] = self._computed[rows[is_computed]]
        edges = Adjacency(indptr, positions[is_inside].astype(np.int32))
        return vectors, nodes.searchsorted(pairs), edges
