"""Decoding of a table's encoded features back to their original units, with NaN where missing."""

from collections.abc import Mapping

import numpy as np

from ..encoders.base import ColumnEncoder, ScalarEncoder
from ..encoders.category import CategoryEncoder
from ..encoders.date import DateEncoder
from ..encoders.number import NumberEncoder
from ..graph.record import FeatureMatrix
from .compression import MIN_NONZEROS, column_nonzeros, dense_columns


def frequent_features(
    encoders: Mapping[str, ColumnEncoder], spans: Mapping[str, np.ndarray], sample: FeatureMatrix
) -> np.ndarray:
    """Select the informative features of each column, most frequently non-zero first."""
    nonzero_counts = column_nonzeros(sample)
    chosen = [np.empty(0, np.int64)]
    for name, span in spans.items():
        if isinstance(encoders[name], ScalarEncoder):
            chosen.append(span[:1])
            continue
        ranked = span[np.argsort(-nonzero_counts[span], kind="stable")]
        # With two categories, the second indicator is redundant.
        is_binary = isinstance(encoders[name], CategoryEncoder) and len(span) == 2
        chosen.append(ranked[:1] if is_binary else ranked[nonzero_counts[ranked] >= MIN_NONZEROS])
    return np.concatenate(chosen)


class ColumnValues:
    """Decodes c features: up to `limit` per column, out of those `chosen` by `frequent_features`.

    is_amount: (c,) mask of the numeric values, for which sums and extremes are meaningful
    is_date:   (c,) mask of the dates, which are in days since 1970
    """

    def __init__(
        self,
        encoders: Mapping[str, ColumnEncoder],
        spans: Mapping[str, np.ndarray],
        chosen: np.ndarray,
        limit: int,
    ) -> None:
        self._columns = [
            (encoders[name], span, chosen[np.isin(chosen, span)][:limit])
            for name, span in spans.items()
        ]
        value_encoders = [encoder for encoder, _, selected in self._columns for _ in selected]
        self.is_amount = np.array([isinstance(e, NumberEncoder) for e in value_encoders], bool)
        self.is_date = np.array([isinstance(e, DateEncoder) for e in value_encoders], bool)

    def __len__(self) -> int:
        return len(self.is_date)

    def __call__(self, features: FeatureMatrix) -> np.ndarray:
        """Decode encoded features: (k, f) → (c, k) float32."""
        values = np.empty((len(self), features.shape[0]), np.float32)
        by_column = features if isinstance(features, np.ndarray) else features.tocsc()
        start = 0
        for encoder, span, selected in self._columns:
            block = values[start : start + len(selected)]
            start += len(selected)
            if isinstance(encoder, ScalarEncoder) and len(selected):
                block[0] = encoder.decode(dense_columns(by_column, span[: 1 + encoder.lacks]))
            elif len(selected):
                block[:] = dense_columns(by_column, selected).T
            if isinstance(encoder, CategoryEncoder):
                block[:, by_column[:, span].sum(axis=1) == 0] = np.nan
        return values
