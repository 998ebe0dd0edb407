"""Preprocessing of a view for a network: extra node features, edges and training labels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..graph.record import FeatureMatrix
from ..graph.relations import relations_of, undirected
from ..graph.view import View
from ..ops.features import Features
from ..sampling.base import BaseSampler, Transformed
from ..settings.model import ModelSettings
from ..storage.artifact import Arrays
from ..training.inference import AnyInference
from ..transforms.compression import (
    Compression,
    column_nonzeros,
    dense_columns,
    fit_compression,
    fitting_rows,
)
from ..transforms.known_labels import KnownLabels
from ..transforms.neighbourhoods import Neighbourhoods
from ..transforms.spectrum import fit_spectrum, spectral_features
from ..transforms.structure import edge_summary, structural_features
from .base import GraphCache
from .network_builder import NetworkBuilder

BINS = 8
# Structural features are clipped, or the few nodes of a rare relation would dominate all inputs.
MAX_Z_SCORE = 5
# More dense columns than this are taken for an embedding, whose components are not worth binning.
MAX_BINNED_COLUMNS = 64


class NetworkInputs:
    """Applies the settings `projection`, `piecewise`, `structure` and `spectral` to a view.

    `arrays` are the parameters that `fit` learns on the training view.
    """

    def __init__(
        self, settings: ModelSettings, arrays: Arrays, cached_views: Sequence[View] = ()
    ) -> None:
        self._settings = settings
        self.arrays = arrays
        self._structure = GraphCache(cached_views)
        self._graph_features = GraphCache(cached_views)

    def fit(self, view: View, inherited: Arrays) -> None:
        """Learn the parameters, or keep those `inherited` from a network to fine-tune."""
        settings = self._settings
        arrays = self.arrays
        if settings.projection:
            arrays |= fit_compression(view, settings.projection)._asdict()
        if settings.spectral:
            arrays["spectrum"] = fit_spectrum(view, settings.spectral)
        if settings.structure:
            columns = self._structure.get(view, _structural_features)[view.visible]
            arrays["centre"] = columns.mean(axis=0)
            arrays["scale"] = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1)
        if settings.piecewise:
            arrays |= _fit_bins(fitting_rows(view))
        if arrays:
            arrays["features"] = np.array(view.features.shape[1])
        if arrays.keys() == inherited.keys() and arrays.get("features") == inherited.get(
            "features"
        ):
            graph_independent = inherited.keys() - {"spectrum", "centre", "scale"}
            arrays |= {name: inherited[name] for name in graph_independent}

    def __call__(self, view: View) -> View:
        arrays = self.arrays
        blocks: list[FeatureMatrix] = [view.features]
        if "basis" in arrays:
            blocks = [Compression(arrays["kept"], arrays["basis"])(view.features)]
        if "binned" in arrays:
            # Piecewise linear encoding (Gorishniy et al. 2022): −1 below a bin, and 1 above it.
            x = dense_columns(view.features, arrays["binned"])
            lows, highs = arrays["lows"], arrays["highs"]
            blocks.append(2 * np.clip((x - lows) / (highs - lows), 0, 1) - 1)
        if self._settings.structure or self._settings.spectral:
            blocks.append(self._graph_features.get(view, self._compute_graph_features))
        if len(blocks) == 1:
            features = blocks[0]
        elif sparse.issparse(blocks[0]):
            features = sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr")
        else:
            features = np.hstack(blocks)
        if not features.shape[1]:  # the projection of one-hot ids has no columns
            features = np.ones((len(view.visible), 1), np.float32)
        return replace(view, features=features)

    def _compute_graph_features(self, view: View) -> np.ndarray:
        columns = []
        if self._settings.structure:
            x = self._structure.get(view, _structural_features)
            z_scores = (x - self.arrays["centre"]) / self.arrays["scale"]
            columns.append(z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE))
        if self._settings.spectral:
            graph = Neighbourhoods(undirected(view.edges))
            columns.append(spectral_features(view, graph, self.arrays["spectrum"]))
        return np.hstack(columns, dtype=np.float32)


class PreprocessedView(NamedTuple):
    """A view with the features and edges that a network reads, and its other inputs."""

    builder: NetworkBuilder
    view: View
    transformed: Transformed
    labels: np.ndarray | None

    def features(self) -> Features:
        return self.builder.features(self.view, self.transformed, self.labels)

    def sampler(self, seed_nodes: np.ndarray, graph_index: np.ndarray | None) -> BaseSampler:
        return self.builder.sampler(self.view, self.transformed, seed_nodes, graph_index)

    def inference(
        self, nodes: np.ndarray, masked: np.ndarray | None = None, is_training_view: bool = False
    ) -> AnyInference:
        return self.builder.inference(
            self.view, self.transformed, nodes, self.labels, masked, is_training_view
        )


class Preprocessor:
    """Turns a view into a `PreprocessedView`, and caches the results for `cached_views` only."""

    def __init__(
        self,
        builder: NetworkBuilder,
        inputs: NetworkInputs,
        known: KnownLabels | None,
        cached_views: Sequence[View],
    ) -> None:
        self._builder = builder
        self.inputs = inputs
        self.known = known
        self._edges = GraphCache(cached_views)
        self._results: dict[View, PreprocessedView | None] = dict.fromkeys(cached_views)

    def __call__(self, view: View) -> PreprocessedView:
        result = self._results.get(view) or self._preprocess(view)
        if view in self._results:
            self._results[view] = result
        return result

    def _preprocess(self, view: View) -> PreprocessedView:
        builder = self._builder
        transformed = view.outputs_of(builder.transforms())
        edges = self._edges.get(view, builder.edges)
        enriched = replace(builder.enriched(self.inputs(view), transformed), edges=edges)
        labels = self.known.matrix(view) if self.known else None
        return PreprocessedView(builder.bound_to(enriched), enriched, transformed, labels)


def _structural_features(view: View) -> np.ndarray:
    summaries = map(edge_summary, relations_of(view, "both", "separate"))
    return np.hstack([structural_features(Neighbourhoods(undirected(view.edges))), *summaries])


def _fit_bins(features: FeatureMatrix) -> Arrays:
    """Divide each mostly non-zero column into quantile bins. Each array has a value per bin."""
    dense = np.flatnonzero(column_nonzeros(features) > 0.5 * features.shape[0])
    bins = []
    for column in dense if len(dense) <= MAX_BINNED_COLUMNS else ():
        values = dense_columns(features, np.array([column]))
        bounds = np.unique(np.quantile(values, np.linspace(0, 1, BINS + 1)).astype(np.float32))
        if len(bounds) > 2:
            bins += [(column, low, high) for low, high in pairwise(bounds)]
    columns, lows, highs = np.array(bins, np.float64).reshape(-1, 3).T
    return {
        "binned": columns.astype(np.int64),
        "lows": lows.astype(np.float32),
        "highs": highs.astype(np.float32),
    }
