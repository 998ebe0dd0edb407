"""Precomputed node embeddings, with which a saved model scores pairs without a forward pass."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy import sparse


@dataclass(frozen=True)
class EmbeddingIndex:
    """The ids and embeddings of all n nodes of the training graph.

    ends:    the index ranges of the predicted relation's source and destination nodes
    types:   the names of those two node types
    vectors: (n, width) embeddings. Without these or `factors`, the estimator scores pairs itself.
    history: (m, 2) user-item pairs, sorted by user and time; empty except for a recommender
    factors: matrices whose product is the score matrix, for a format-1 model without its graph
    """

    ids: pa.LargeStringArray
    ends: list[range]
    types: list[str]
    vectors: np.ndarray
    history: np.ndarray
    factors: list[sparse.csr_array] = field(default_factory=list)

    def endpoint_ids(self, end: int) -> pa.LargeStringArray:
        """Return the ids of the source nodes if `end` is 0, or of the destinations if it is 1."""
        return self.ids[self.ends[end].start : self.ends[end].stop]
