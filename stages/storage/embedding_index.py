"""What a saved model keeps of its outputs for the whole graph, to answer without a network."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from scipy import sparse

from .arrays import matrix_arrays, read_matrix, read_texts, text_arrays
from .artifact import Arrays, nested, within
from .record import Record


class IndexMetadata(Record):
    """`columns` has the width of each of the `factors`."""

    ends: list[tuple[int, int]]
    types: list[str]
    columns: list[int]


@dataclass(frozen=True)
class EmbeddingIndex:
    """Of n nodes: their `ids`, and (n, width) `vectors`. With neither those nor `factors`, the
    estimator scores pairs itself.

    ends:    the numbers of the predicted edges' sources and targets, with their `types`' names
    factors: matrices whose product has the scores, where a model of format 1 lacks its graph
    history: (m, 2) user and item, by user and then by time; empty unless it recommends
    """

    ids: pa.LargeStringArray
    ends: list[range]
    types: list[str]
    vectors: np.ndarray
    history: np.ndarray
    factors: list[sparse.csr_array] = field(default_factory=list)

    def ids_of(self, end: int) -> pa.LargeStringArray:
        """Of the sources (0) or the targets (1)."""
        return self.ids[self.ends[end].start : self.ends[end].stop]


def stored_index(index: EmbeddingIndex) -> tuple[Arrays, IndexMetadata]:
    arrays = {"vectors": index.vectors, "history": index.history}
    arrays |= nested("ids", text_arrays(index.ids))
    for number, factor in enumerate(index.factors):
        arrays |= nested(f"factors/{number}", matrix_arrays(factor))
    return arrays, IndexMetadata(
        ends=[(end.start, end.stop) for end in index.ends],
        types=index.types,
        columns=[factor.shape[1] for factor in index.factors],
    )


def restored_index(arrays: Arrays, metadata: IndexMetadata) -> EmbeddingIndex:
    factors = [
        read_matrix(within(f"factors/{number}", arrays), columns)
        for number, columns in enumerate(metadata.columns)
    ]
    return EmbeddingIndex(
        ids=read_texts(within("ids", arrays)),
        ends=[range(*end) for end in metadata.ends],
        types=metadata.types,
        vectors=arrays["vectors"],
        factors=factors,
        history=arrays["history"],
    )
