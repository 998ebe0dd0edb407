"""Features of a node and its neighbourhood, and of the pairs or graphs that nodes make up.

A node's row has its type and its own features. With the setting `graph`, it also has aggregates of
its neighbours' features, structural and spectral features, and the mean training labels nearby.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...graph.record import Role
from ...graph.relations import relations_of, to_undirected
from ...graph.view import View
from ...nn.decoders import Readout
from ...storage.artifact import Metadata, add_prefix, select_group
from ...tasks.base import LabelledTask, Outputs
from ...transforms.compression import (
    MIN_NONZEROS,
    Compression,
    column_nonzeros,
    dense_columns,
    fit_compression,
    fitting_rows,
)
from ...transforms.graph_features import (
    Neighbourhoods,
    edge_summary,
    fit_spectrum,
    spectral_features,
    structural_features,
)
from ...transforms.known_labels import FOLDS, KnownLabels, mean_label, multi_hop_labels
from ..base import GraphCache, State
from ..boosting import TreeSettings
from .base import LabelledTable, RowModel

# Beside the projection, the trees read this many of the most frequent features unchanged.
MAX_RAW_COLUMNS = 200
# If the means of features by relation took more columns, a relation has only degrees and labels.
MAX_RELATION_COLUMNS = 256
CHUNK_ROWS = 50_000


def fit_neighbourhood_table(task: LabelledTask, settings: TreeSettings) -> State:
    """Learn the arrays of a `NeighbourhoodTable` on the training view."""
    view = task.input.view
    compression = fit_compression(view, settings.projection)
    counts = column_nonzeros(fitting_rows(view))
    counts[compression.kept] = 0
    frequent = np.argsort(-counts, kind="stable")[:MAX_RAW_COLUMNS]
    table = compression._asdict() | {"frequent": frequent[counts[frequent] >= MIN_NONZEROS]}
    # Spectral positions cannot be compared between the disconnected graphs of a collection.
    if settings.graph and settings.spectral and task.graph_index is None:
        table["spectrum"] = fit_spectrum(view, settings.spectral)
    reads_labels = settings.graph and settings.labels
    if reads_labels and (known := task.known_labels()):
        table |= KnownLabels(*known)._asdict()
    arrays = add_prefix("table", table)
    reads_edge_features = settings.graph and view.edges.feature_count > 0
    metadata: Metadata = {"examples": task.unit, "edge_features": reads_edge_features}
    if task.pairing:
        metadata["symmetric"] = task.pairing.symmetric
    if task.pairing and reads_labels:
        arrays["pair_labels"] = _pair_label_columns(task, task.pairing.symmetric)
    return State(arrays, metadata)


class NeighbourhoodTable(LabelledTable):
    def __init__(self, settings: TreeSettings, state: State, cached_views: Sequence[View]) -> None:
        super().__init__(settings, select_group("table", state.arrays))
        self._metadata = state.metadata
        self._pair_labels = state.arrays.get("pair_labels")
        self._compression = Compression(self.arrays["kept"], self.arrays["basis"])
        self._topology = GraphCache(cached_views)

    def outputs(self, view: View, nodes: np.ndarray, model: RowModel) -> Outputs:
        decoder = self.decoder(model)
        vectors = super().outputs(view, nodes, torch.from_numpy if decoder else model).vectors
        if self._pair_labels is not None:
            labels = view.carried_over(self._pair_labels)[nodes]
            vectors = torch.cat([vectors, torch.from_numpy(labels).float()], 1)
        return Outputs(vectors, decoder)

    def decoder(self, model: RowModel) -> nn.Module | None:
        if self._metadata["examples"] == "pairs":
            label_width = 0 if self._pair_labels is None else self._pair_labels.shape[1]
            return PairHead(model, self._metadata["symmetric"], label_width)
        return GraphHead(model) if self._metadata["examples"] == "graphs" else None

    def rows(self, view: View, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        aggregates = []
        folds: Iterable = [(np.arange(len(nodes)), [])]
        if self.settings.graph:
            topology = self._topology.get(view, lambda v: _Topology(v, self.arrays.get("spectrum")))
            aggregates = [*self._aggregates(view, topology), topology.features]
            if "labels" in self.arrays:
                folds = self._label_sums(view, topology, nodes)
        types = view.node_types()
        for indices, label_sums in folds:
            for chunk in np.array_split(indices, 1 + len(indices) // CHUNK_ROWS):
                batch = nodes[chunk]
                features = view.features[batch]
                columns = [
                    types[batch, None],
                    dense_columns(features, self.arrays["frequent"]),
                    self._compression(features),
                    *(x[batch] for x in aggregates),
                    *(mean_label(y[batch]) for y in label_sums),
                ]
                yield chunk, np.hstack(columns, dtype=np.float32)
            label_sums.clear()  # frees them before the next fold's are computed

    def _aggregates(self, view: View, topology: "_Topology") -> list[np.ndarray]:
        x = self._compression(view.features)
        if not x.size:
            return []
        mean = topology.graph.mean(x)
        columns = [mean, topology.graph.mean(mean)]
        # The extremes of projected columns mean little, and would treble the time of boosting.
        if raw := len(self._compression.kept):
            columns += _extremes(topology.graph, x[:, :raw], mean[:, :raw])
        if len(topology.relations) * x.shape[1] <= MAX_RELATION_COLUMNS:
            columns += [relation.mean(x) for relation in topology.relations]
        return columns

    def _label_sums(
        self, view: View, topology: "_Topology", nodes: np.ndarray
    ) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """Yield each fold's indices into `nodes`, with (n, c + 1) sums of out-of-fold labels."""
        known = KnownLabels(self.arrays["nodes"], self.arrays["labels"])
        # There are no self-loops, so a single hop cannot leak a node's own label.
        by_relation = [relation.mean(known.matrix(view)) for relation in topology.relations]
        for indices, masked in known.out_of_fold(view, nodes):
            y = known.matrix(view)
            count = y[:, -1].sum()
            y[masked] = 0
            # As in dropout, rescaling keeps the expected sums equal in training and prediction.
            y *= count / max(1, y[:, -1].sum())
            sums = [*multi_hop_labels(topology.graph, y, self.settings.label_hops), *by_relation]
            yield indices, sums


class _Topology:
    """The aggregators and the columns of a view that do not depend on its node features."""

    def __init__(self, view: View, spectrum: np.ndarray | None) -> None:
        self.graph = graph = Neighbourhoods(to_undirected(view.edges))
        relations = relations_of(view, "both", "separate")
        self.relations = list(map(Neighbourhoods, relations)) if len(relations) > 1 else []
        x = structural_features(graph)
        mean = graph.mean(x)
        columns = [x, mean, graph.mean(mean), *_extremes(graph, x, mean)]
        columns += map(edge_summary, relations)
        if spectrum is not None:
            columns.append(spectral_features(view, graph, spectrum))
        self.features = np.hstack(columns)


def _extremes(graph: Neighbourhoods, x: np.ndarray, mean: np.ndarray) -> list[np.ndarray]:
    """Return the neighbours' maximum, minimum and standard deviation, of x and of `mean`."""
    aggregators = (graph.maximum, graph.minimum, graph.std)
    return [aggregate(values) for values in (x, mean) for aggregate in aggregators]


def _pair_label_columns(task: LabelledTask, symmetric: bool) -> np.ndarray:
    """Target-encode the training pairs' labels at each node: (n, 1 + FOLDS · 2 (c + 1)).

    The first column is a random tag. A pair's fold is the sum of its two tags, so its repeats and
    its reverse share the fold. Each fold then has the `mean_label` of the node's outgoing and of
    its incoming pairs in the other folds.
    """
    pairs = task.split.pairs[task.roles == Role.TRAIN]
    tags = np.random.default_rng(0).integers(FOLDS, size=task.input.view.edges.node_count)
    folds = tags[pairs].sum(axis=1) % FOLDS
    y = np.column_stack([task.target.encode(task.training_labels), np.ones(len(pairs))])
    columns = [tags[:, None]]
    for fold in range(FOLDS):
        outgoing, incoming = np.zeros((2, len(tags), y.shape[1]))
        np.add.at(outgoing, pairs[folds != fold, 0], y[folds != fold])
        np.add.at(incoming, pairs[folds != fold, 1], y[folds != fold])
        if symmetric:
            outgoing = incoming = outgoing + incoming
        columns += [mean_label(outgoing), mean_label(incoming)]
    return np.hstack(columns, dtype=np.float32)


class PairHead(nn.Module):
    """Applies a model to u ‖ v ‖ e, or to min(u, v) ‖ max(u, v) ‖ e if pairs are symmetric.

    The last `label_width` columns of u and v are from `_pair_label_columns`. Of those, a pair reads
    only its own fold's.
    """

    def __init__(self, model: RowModel, symmetric: bool, label_width: int) -> None:
        super().__init__()
        self.model = model
        self.symmetric = symmetric
        self.label_width = label_width

    def forward(self, u: Tensor, v: Tensor, e: Tensor) -> Tensor:
        if self.label_width:
            tag = u.shape[1] - self.label_width
            folds = torch.arange(len(u)), (u[:, tag] + v[:, tag]).long() % FOLDS
            u, v = (
                torch.cat([x[:, :tag], x[:, tag + 1 :].unflatten(1, (FOLDS, -1))[folds]], 1)
                for x in (u, v)
            )
        endpoints = [u.minimum(v), u.maximum(v)] if self.symmetric else [u, v]
        return self.model(torch.cat([*endpoints, e], 1).numpy())


class GraphHead(nn.Module):
    """Applies a model to a graph's size and the sum, mean and maximum of its nodes' rows."""

    def __init__(self, model: RowModel) -> None:
        super().__init__()
        self.model = model

    def pooled(self, z: Tensor, graph_index: np.ndarray) -> Tensor:
        sizes = torch.from_numpy(np.unique(graph_index, return_counts=True)[1][:, None]).float()
        pools = [Readout(kind, 0, 0).pooled(z, graph_index) for kind in ("sum", "mean", "max")]
        return torch.cat([sizes, *pools], 1)

    def forward(self, z: Tensor, graph_index: np.ndarray) -> Tensor:
        return self.model(self.pooled(z, graph_index).numpy())
