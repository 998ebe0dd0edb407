"""What a saved model keeps of its whole graph, so as to answer for pairs without it or torch."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.graph.affinity import Affinity
from graphmill.storage.artifact import Arrays, Artifact, Metadata, nested, within
from graphmill.storage.graphs import matrix_arrays, read_matrix, read_texts, text_arrays


@dataclass(frozen=True)
class EmbeddingIndex:
    """Of n nodes: their `ids`, and (n, width) `vectors` or else an `affinity`.

    ends:    the numbers of the predicted edges' sources and targets, with their `types`' names
    history: (m, 2) board and item, by board and then by time; empty unless it recommends
    """

    ids: pa.LargeStringArray
    ends: list[range]
    types: list[str]
    vectors: np.ndarray
    affinity: Affinity | None
    history: np.ndarray

    def numbers(self, ids: pa.Array, end: int) -> np.ndarray:
        """Of ids among the sources (0) or the targets (1), with −1 for an unknown one."""
        span = self.ends[end]
        places = compute.index_in(ids, self.ids[span.start : span.stop])
        return compute.add(places, span.start).fill_null(-1).to_numpy()

    def stored(self) -> tuple[Arrays, Metadata]:
        factors = self.affinity.factors if self.affinity else []
        arrays = nested("ids", text_arrays(self.ids)) | {"vectors": self.vectors}
        for number, factor in enumerate(factors):
            arrays |= nested(f"factors/{number}", matrix_arrays(factor))
        metadata = {"ends": [[end.start, end.stop] for end in self.ends], "types": self.types}
        metadata |= {"columns": [factor.shape[1] for factor in factors]}
        return nested("served", arrays | {"history": self.history}), {"served": metadata}

    @classmethod
    def read(cls, model: Artifact) -> "EmbeddingIndex":
        arrays, metadata = within("served", model.arrays), model.metadata["served"]
        factors = [
            read_matrix(within(f"factors/{n}", arrays), c)
            for n, c in enumerate(metadata["columns"])
        ]
        ids, ends = read_texts(within("ids", arrays)), [range(*end) for end in metadata["ends"]]
        affinity = Affinity(factors) if factors else None
        return cls(ids, ends, metadata["types"], arrays["vectors"], affinity, arrays["history"])
