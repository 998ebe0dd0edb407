"""A row of numbers for each node, from which trees can learn what its surroundings are like."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..graph.record import Adjacency
from ..graph.relations import relations_of, undirected
from ..graph.view import View
from ..storage.artifact import Arrays
from ..transforms.compression import (
    FEWEST_ROWS,
    Compression,
    dense_columns,
    filled_rows,
    fit_compression,
    fitting_rows,
)
from ..transforms.known_labels import KnownLabels, mean_label, spread_labels
from ..transforms.neighbourhoods import Neighbourhoods
from ..transforms.spectrum import fit_spectrum, spectral_features
from ..transforms.structure import edge_summary, structure
from .base import GraphCache

# A node's own columns that the trees get as they are, beside their projection.
MOST_OWN = 200
# The most columns for the features' means by relation. Beyond, each has only degrees and labels.
MOST_BY_RELATION = 256
ROWS_AT_ONCE = 50_000


def fit_table(view: View, projection: int, spectral: int, known: KnownLabels | None) -> Arrays:
    """What a `NodeTable` must remember of the training graph."""
    compression = fit_compression(view, projection)
    filled = filled_rows(fitting_rows(view))
    filled[compression.kept] = 0
    frequent = np.argsort(-filled, kind="stable")[:MOST_OWN]
    arrays = compression._asdict() | {"frequent": frequent[filled[frequent] >= FEWEST_ROWS]}
    if spectral:
        arrays["spectrum"] = fit_spectrum(view, spectral)
    return arrays | (known._asdict() if known else {})


class NodeTable:
    """`settings` are those of `trees`, and `arrays` those of `fit_table`."""

    def __init__(self, settings: Any, arrays: Arrays, cached_views: Sequence[View] = ()) -> None:
        self._settings = settings
        self._arrays = arrays
        self._compression = Compression(arrays["kept"], arrays["basis"])
        self._surroundings = GraphCache(cached_views)

    def rows(self, view: View, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions in `nodes` with their float32 rows, so that a large table is never whole."""
        shared = []
        groups: Iterable = [(np.arange(len(nodes)), [])]
        if self._settings.graph:
            around = self._surroundings.get(
                view, lambda view: _Surroundings(view, self._settings, self._arrays)
            )
            shared = [*self._aggregates(around, view), around.structure]
            if "labels" in self._arrays:
                groups = around.label_totals(nodes)
        types = view.node_types()
        for positions, totals in groups:
            for piece in np.array_split(positions, 1 + len(positions) // ROWS_AT_ONCE):
                chosen = nodes[piece]
                features = view.features[chosen]
                columns = [
                    types[chosen, None],
                    dense_columns(features, self._arrays["frequent"]),
                    self._compression(features),
                    *(x[chosen] for x in shared),
                    *(mean_label(y[chosen]) for y in totals),
                ]
                yield piece, np.hstack(columns, dtype=np.float32)
            totals.clear()  # before the next group's are made

    def _aggregates(self, around: "_Surroundings", view: View) -> list[np.ndarray]:
        x = self._compression(view.features)
        if not x.size:
            return []
        graph = around.graph
        mean = graph.mean(x)
        columns = [mean, graph.mean(mean)]
        # The extremes of a projection mean little, and would treble the trees' work.
        if kept := len(self._compression.kept):
            columns += _extremes(graph, x[:, :kept], mean[:, :kept])
        if len(around.relations) * x.shape[1] <= MOST_BY_RELATION:
            columns += [relation.mean(x) for relation in around.relations]
        return columns


class _Surroundings:
    """All of a view's table that does not depend on its features."""

    def __init__(self, view: View, settings: Any, arrays: Arrays) -> None:
        self.view = view
        self.graph = Neighbourhoods(undirected(view.edges))
        kinds: list[Adjacency] = relations_of(view, "both", "separate")
        self.relations = list(map(Neighbourhoods, kinds)) if len(kinds) > 1 else []
        self._kinds = kinds
        self._hops = settings.label_hops
        self._arrays = arrays

    @cached_property
    def structure(self) -> np.ndarray:
        x = structure(self.graph)
        mean = self.graph.mean(x)
        columns = [x, mean, self.graph.mean(mean), *_extremes(self.graph, x, mean)]
        columns += map(edge_summary, self._kinds)
        if "spectrum" in self._arrays:
            columns.append(spectral_features(self.view, self.graph, self._arrays["spectrum"]))
        return np.hstack(columns)

    def label_totals(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Groups of positions in `nodes`, each with (n, c + 1) sums of the labels it may see."""
        known = KnownLabels(self._arrays["nodes"], self._arrays["labels"])
        # No edge leads from a node to itself, so one hop needs no folds.
        by_relation = [relation.mean(known.on(self.view)) for relation in self.relations]
        for positions, hidden in known.out_of_fold(self.view, nodes):
            shown = known.on(self.view)
            count = shown[:, -1].sum()
            shown[hidden] = 0
            # Hidden labels would otherwise make a training node's surroundings look emptier.
            shown *= count / max(1, shown[:, -1].sum())
            yield positions, [*spread_labels(self.graph, shown, self._hops), *by_relation]


def _extremes(graph: Neighbourhoods, x: np.ndarray, mean: np.ndarray) -> list[np.ndarray]:
    """The maximum, minimum and deviation of the neighbours' x, and then of their `mean` of it."""
    aggregators = (graph.maximum, graph.minimum, graph.deviation)
    return [aggregate(values) for values in (x, mean) for aggregate in aggregators]
