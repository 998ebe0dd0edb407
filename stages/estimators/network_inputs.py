"""What a network reads besides, or in place of, the features as they were encoded."""

from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..graph.record import FeatureMatrix
from ..graph.relations import relations_of, undirected
from ..graph.view import View
from ..settings.model import ModelSettings
from ..storage.artifact import Arrays
from ..transforms.compression import (
    Compression,
    dense_columns,
    filled_rows,
    fit_compression,
    fitting_rows,
)
from ..transforms.neighbourhoods import Neighbourhoods
from ..transforms.spectrum import fit_spectrum, spectral_features
from ..transforms.structure import edge_summary, structure

BINS = 8
# In deviations. The few nodes of a rare relation would otherwise drown all other inputs.
FARTHEST = 5
# More numbers than this are a vector, whose single components have no thresholds worth finding.
MOST_BINNED = 64


class NetworkInputs:
    """`arrays` are what `fit` has learned from the features and the edges of the training view."""

    def __init__(self, settings: ModelSettings, arrays: Arrays) -> None:
        self._settings = settings
        self.arrays = arrays
        self._last: tuple[View, np.ndarray] | None = None
        self._structure = lru_cache(1)(_structure)

    def fit(self, view: View, inherited: Arrays) -> None:
        """`inherited` are the arrays of a network to fine-tune, whose weights rely on them."""
        settings = self._settings
        if settings.projection:
            self.arrays |= fit_compression(view, settings.projection)._asdict()
        if settings.spectral:
            self.arrays["spectrum"] = fit_spectrum(view, settings.spectral)
        if settings.structure:
            columns = self._structure(view)[view.visible]
            self.arrays["centre"] = columns.mean(axis=0)
            self.arrays["scale"] = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1)
        if settings.piecewise:
            self.arrays |= _fit_bins(fitting_rows(view))
        if self.arrays:
            self.arrays["features"] = np.array(view.features.shape[1])
        if self.arrays.keys() == inherited.keys() and self.arrays.get("features") == inherited.get(
            "features"
        ):
            of_features = inherited.keys() - {"spectrum", "centre", "scale"}
            self.arrays |= {name: inherited[name] for name in of_features}

    def __call__(self, view: View) -> View:
        """The view with the features that the network reads."""
        arrays = self.arrays
        parts: list[FeatureMatrix] = [view.features]
        if "basis" in arrays:
            parts = [Compression(arrays["kept"], arrays["basis"])(view.features)]
        if "binned" in arrays:
            numbers = dense_columns(view.features, arrays["binned"])
            parts.append(_piecewise(numbers, arrays["lows"], arrays["highs"]))
        if self._settings.structure or self._settings.spectral:
            parts.append(self._from_edges(view))
        if len(parts) == 1:
            features = parts[0]
        elif sparse.issparse(parts[0]):
            features = sparse.hstack(list(map(sparse.csr_array, parts)), format="csr")
        else:
            features = np.hstack(parts)
        if not features.shape[1]:  # a projection has left nothing of one-hot ids
            features = np.ones((len(view.visible), 1), np.float32)
        return replace(view, features=features)

    def _from_edges(self, view: View) -> np.ndarray:
        """Views that differ in their features alone share this."""
        if self._last is None or self._last[0].edges is not view.edges:
            columns = []
            if self._settings.structure:
                scaled = (self._structure(view) - self.arrays["centre"]) / self.arrays["scale"]
                columns.append(scaled.clip(-FARTHEST, FARTHEST))
            if self._settings.spectral:
                graph = Neighbourhoods(undirected(view.edges))
                columns.append(spectral_features(view, graph, self.arrays["spectrum"]))
            self._last = view, np.hstack(columns, dtype=np.float32)
        return self._last[1]


def _structure(view: View) -> np.ndarray:
    summaries = map(edge_summary, relations_of(view, "both", "separate"))
    return np.hstack([structure(Neighbourhoods(undirected(view.edges))), *summaries])


def _fit_bins(features: FeatureMatrix) -> Arrays:
    """For each bin its column, and the two quantiles of that column between which it lies."""
    candidates = np.flatnonzero(filled_rows(features) > 0.5 * features.shape[0])
    bins = []
    for column in candidates if len(candidates) <= MOST_BINNED else ():
        values = dense_columns(features, np.array([column]))
        ends = np.unique(np.quantile(values, np.linspace(0, 1, BINS + 1)).astype(np.float32))
        if len(ends) > 2:
            bins += [(column, low, high) for low, high in pairwise(ends)]
    columns, lows, highs = np.array(bins, np.float64).reshape(-1, 3).T
    return {
        "binned": columns.astype(np.int64),
        "lows": lows.astype(np.float32),
        "highs": highs.astype(np.float32),
    }


def _piecewise(numbers: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """(n, bins): −1 below a bin, 1 above it, and linear within (Gorishniy et al. 2022)."""
    return 2 * np.clip((numbers - lows) / (highs - lows), 0, 1) - 1
