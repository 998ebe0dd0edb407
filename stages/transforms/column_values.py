"""A table's encoded columns as numbers in their own units again, with NaN for a gap."""

from collections.abc import Mapping

import numpy as np

from ..graph.record import FeatureMatrix
from ..settings.encoders import (
    CategoryEncoder,
    DateEncoder,
    Encoder,
    NumberEncoder,
    ScalarEncoder,
)
from .compression import FEWEST_ROWS, dense_columns, filled_rows

ROUNDING = 1e-6


def commonest(
    encoders: Mapping[str, Encoder], spans: Mapping[str, np.ndarray], sample: FeatureMatrix
) -> np.ndarray:
    """The features worth reading, column after column, and in each the most often filled first."""
    filled = filled_rows(sample)
    chosen = [np.empty(0, np.int64)]
    for name, span in spans.items():
        if isinstance(encoders[name], ScalarEncoder):
            chosen.append(span[:1])
            continue
        ranked = span[np.argsort(-filled[span], kind="stable")]
        # The second of two categories says nothing that the first does not.
        is_pair = isinstance(encoders[name], CategoryEncoder) and len(span) == 2
        chosen.append(ranked[:1] if is_pair else ranked[filled[ranked] >= FEWEST_ROWS])
    return np.concatenate(chosen)


class ColumnValues:
    """Reads c values: of each column, up to `most` of the features that `commonest` has `chosen`.

    is_amount: (c,) bool, the numbers, of which sums and extremes mean something
    is_date:   (c,) bool, the dates, which are in days since 1970
    """

    def __init__(
        self,
        encoders: Mapping[str, Encoder],
        spans: Mapping[str, np.ndarray],
        chosen: np.ndarray,
        most: int,
    ) -> None:
        self._columns = [
            (encoders[name], span, chosen[np.isin(chosen, span)][:most])
            for name, span in spans.items()
        ]
        of_values = [encoder for encoder, _, kept in self._columns for _ in kept]
        self.is_amount = np.array([isinstance(e, NumberEncoder) for e in of_values], bool)
        self.is_date = np.array([isinstance(e, DateEncoder) for e in of_values], bool)

    def __len__(self) -> int:
        return len(self.is_date)

    def __call__(self, features: FeatureMatrix) -> np.ndarray:
        """(k, f) → (c, k) float32."""
        values = np.empty((len(self), features.shape[0]), np.float32)
        by_column = features if isinstance(features, np.ndarray) else features.tocsc()
        start = 0
        for encoder, span, kept in self._columns:
            block = values[start : start + len(kept)]
            start += len(kept)
            if isinstance(encoder, ScalarEncoder) and len(kept):
                block[0] = unscaled(encoder, dense_columns(by_column, span[: 1 + encoder.lacks]))
            elif len(kept):
                block[:] = dense_columns(by_column, kept).T
            if isinstance(encoder, CategoryEncoder):
                block[:, by_column[:, span].sum(axis=1) == 0] = np.nan
        return values


def unscaled(encoder: ScalarEncoder, encoded: np.ndarray) -> np.ndarray:
    """(k, 1 or 2) → (k,) float64: the inverse of the encoder."""
    tamed = encoded[:, 0].astype(np.float64) * encoder.scale + encoder.mean
    values = np.sinh(tamed) * encoder.spread + encoder.centre
    # LightGBM keeps a bin for 0, and its random cuts fail if rounding has left that one empty.
    values[np.abs(values) < ROUNDING * encoder.spread] = 0
    return np.where(encoded[:, 1] > 0, np.nan, values) if encoder.lacks else values
