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
    indices = [np.empty(0, np.int64)]
    for name, span in spans.items():
        if isinstance(encoders[name], ScalarEncoder):
            indices.append(span[:1])
            continue
        order = span[np.argsort(-nonzero_counts[span], kind="stable")]
        # With two categories, the second indicator is redundant.
        is_binary = isinstance(encoders[name], CategoryEncoder) and len(span) == 2
        indices.append(order[:1] if is_binary else order[nonzero_counts[order] >= MIN_NONZEROS])
    return np.concatenate(indices)


def leading_features(
    spans: Mapping[str, np.ndarray], feature_indices: np.ndarray, limit: int
) -> np.ndarray:
    """Select the first `limit` of each column's features in a result of `frequent_features`."""
    parts = (feature_indices[np.isin(feature_indices, span)][:limit] for span in spans.values())
    return np.concatenate([np.empty(0, np.int64), *parts])


class ColumnValues:
    """Decodes c features of a table.

    indices:   (c,) the features' indices, grouped by column
    is_amount: (c,) mask of the numeric values, for which sums and extremes are meaningful
    is_date:   (c,) mask of the dates, which are in days since 1970
    """

    def __init__(
        self,
        encoders: Mapping[str, ColumnEncoder],
        spans: Mapping[str, np.ndarray],
        feature_indices: np.ndarray,
    ) -> None:
        self._columns = [
            (encoders[name], span, indices)
            for name, span in spans.items()
            if len(indices := feature_indices[np.isin(feature_indices, span)])
        ]
        self.indices = [int(index) for _, _, indices in self._columns for index in indices]
        value_encoders = [encoder for encoder, _, indices in self._columns for _ in indices]
        self.is_amount = np.array([isinstance(e, NumberEncoder) for e in value_encoders], bool)
        self.is_date = np.array([isinstance(e, DateEncoder) for e in value_encoders], bool)

    def __len__(self) -> int:
        return len(self.is_date)

    def __call__(self, features: FeatureMatrix) -> np.ndarray:
        """Decode encoded features: (k, f) → (c, k) float32."""
        values = np.empty((len(self), features.shape[0]), np.float32)
        by_column = features if isinstance(features, np.ndarray) else features.tocsc()
        start = 0
        for encoder, span, indices in self._columns:
            part = values[start : start + len(indices)]
            start += len(indices)
            if isinstance(encoder, ScalarEncoder):
                part[0] = encoder.decode(dense_columns(by_column, span[: 1 + encoder.lacks]))
            else:
                part[:] = dense_columns(by_column, indices).T
            if isinstance(encoder, CategoryEncoder):
                part[:, by_column[:, span].sum(axis=1) == 0] = np.nan
        return values
