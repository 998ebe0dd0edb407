"""What a saved model keeps of its outputs for the whole graph, to answer without a network."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphmill.graph.affinity import Affinity
from graphmill.storage.arrays import matrix_arrays, read_matrix, read_texts, text_arrays
from graphmill.storage.artifact import Arrays, nested, within
from graphmill.storage.record import Record


class IndexMetadata(Record):
    """`columns` has the width of each factor of an affinity."""

    ends: list[tuple[int, int]]
    types: list[str]
    columns: list[int]


@dataclass(frozen=True)
class EmbeddingIndex:
    """Of n nodes: their `ids`, and (n, width) `vectors` or else an `affinity`.

    ends:    the numbers of the predicted edges' sources and targets, with their `types`' names
    history: (m, 2) user and item, by user and then by time; empty unless it recommends
    """

    ids: pa.LargeStringArray
    ends: list[range]
    types: list[str]
    vectors: np.ndarray
    affinity: Affinity | None
    history: np.ndarray

    def ids_of(self, end: int) -> pa.LargeStringArray:
        """Of the sources (0) or the targets (1)."""
        return self.ids[self.ends[end].start : self.ends[end].stop]


def stored_index(index: EmbeddingIndex) -> tuple[Arrays, IndexMetadata]:
    factors = index.affinity.factors if index.affinity else []
    arrays = {"vectors": index.vectors, "history": index.history}
    arrays |= nested("ids", text_arrays(index.ids))
    for number, factor in enumerate(factors):
        arrays |= nested(f"factors/{number}", matrix_arrays(factor))
    return arrays, IndexMetadata(
        ends=[(end.start, end.stop) for end in index.ends],
        types=index.types,
        columns=[factor.shape[1] for factor in factors],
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
        affinity=Affinity(factors) if factors else None,
        history=arrays["history"],
    )
