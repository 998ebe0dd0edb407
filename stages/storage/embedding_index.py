"""Precomputed node embeddings, with which a saved model scores pairs without a forward pass."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy import sparse

from .arrays import matrix_arrays, read_matrix, read_texts, text_arrays
from .artifact import Arrays, add_prefix, select_group
from .record import Record


class IndexMetadata(Record):
    """The metadata of an `EmbeddingIndex`. `columns` has the width of each of its `factors`."""

    ends: list[tuple[int, int]]
    types: list[str]
    columns: list[int]


@dataclass(frozen=True)
class EmbeddingIndex:
    """The ids and embeddings of all n nodes of the training graph.

    ends:    the index ranges of the predicted relation's source nodes and target nodes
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
        """Return the ids of the source nodes if `end` is 0, or of the target nodes if it is 1."""
        return self.ids[self.ends[end].start : self.ends[end].stop]


def serialise_index(index: EmbeddingIndex) -> tuple[Arrays, IndexMetadata]:
    arrays = {"vectors": index.vectors, "history": index.history}
    arrays |= add_prefix("ids", text_arrays(index.ids))
    for number, factor in enumerate(index.factors):
        arrays |= add_prefix(f"factors/{number}", matrix_arrays(factor))
    return arrays, IndexMetadata(
        ends=[(end.start, end.stop) for end in index.ends],
        types=index.types,
        columns=[factor.shape[1] for factor in index.factors],
    )


def deserialise_index(arrays: Arrays, metadata: IndexMetadata) -> EmbeddingIndex:
    factors = [
        read_matrix(select_group(f"factors/{number}", arrays), columns)
        for number, columns in enumerate(metadata.columns)
    ]
    return EmbeddingIndex(
        ids=read_texts(select_group("ids", arrays)),
        ends=[range(*end) for end in metadata.ends],
        types=metadata.types,
        vectors=arrays["vectors"],
        factors=factors,
        history=arrays["history"],
    )
