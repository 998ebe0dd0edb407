"""Scores from a decoder on two nodes' vectors."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ..graph.record import Adjacency
from ..nn.decoders import decode
from .nearest import Nearest
from .paths import Paths
from .products import OFFERED
from .queries import Catalogue, Queries, rows_of
from .scorer import Indifferent, Scorer, top_lists

# With no more items than this, all are candidates.
FEW_ITEMS = 300


class Decoded(Scorer):
    """A decoder is too slow for all pairs. So it reranks the items that short paths lead to, those
    with the nearest vectors, and the most popular.

    `vectors` (n, width) are those of the nodes that the `edges` join.
    """

    def __init__(self, vectors: Tensor, decoder: nn.Module, edges: Adjacency) -> None:
        self._vectors = vectors
        self._decoder = decoder
        self._edges = edges

    @cached_property
    def _retrievers(self) -> tuple[Paths, Nearest]:
        centred = self._vectors - self._vectors.mean(0)
        return Paths(self._edges), Nearest(nn.functional.normalize(centred).cpu().numpy())

    def candidates(self, queries: Queries, catalogue: Catalogue, k: int) -> sparse.csr_array:
        count = queries.known.shape[1]
        has_few = len(catalogue.items) <= FEW_ITEMS
        popular = top_lists(Indifferent(), queries, catalogue, FEW_ITEMS if has_few else k)
        if has_few:
            return popular.as_matrix(count)
        paths, nearest = self._retrievers
        near = paths.candidates(queries, catalogue, max(k, OFFERED))
        return near + nearest.candidates(queries, catalogue, k) + popular.as_matrix(count)

    @torch.no_grad()
    def scores(self, queries: Queries, asked: sparse.csr_array) -> np.ndarray:
        pairs = np.column_stack([queries.nodes[rows_of(asked)], asked.indices])
        self._decoder.eval()
        return decode(self._vectors, self._decoder, pairs, edges=self._edges)[:, 0].cpu().numpy()
