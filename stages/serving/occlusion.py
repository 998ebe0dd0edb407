"""Running a model on variants of a small graph, in each of which some inputs are removed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from ..estimators.inspection import with_values
from ..graph.featureless import degree_profile
from ..graph.halo import CachedHalo
from ..graph.pairs import pair_keys
from ..graph.record import Adjacency
from ..graph.view import View
from ..tasks.base import Outputs
from .local import LocalModel
from .state_cache import NO_NODES

# The variants are computed together, as one graph of up to about this many nodes.
MAX_BATCH_NODES = 30_000


class Occlusion(NamedTuple):
    """The inputs that one variant lacks.

    rows, features: the block of the node features that is replaced by its type's means
    cut:            (k, 2) the pairs of nodes whose edges are removed
    dropped:        the nodes that a graph's readout leaves out
    pair_features:  the indices of a pair's own features that are replaced by their means
    """

    rows: np.ndarray = NO_NODES
    features: np.ndarray = NO_NODES
    cut: np.ndarray = NO_NODES.reshape(0, 2)
    dropped: np.ndarray = NO_NODES
    pair_features: np.ndarray = NO_NODES


class Subgraph(NamedTuple):
    """A `view` with (n,) each node's `stored_index`, and the `nodes` whose outputs are needed."""

    model: LocalModel
    view: View
    stored_index: np.ndarray
    nodes: np.ndarray

    def positions(self, stored_nodes: np.ndarray) -> np.ndarray:
        """Return the view's numbers of some stored nodes."""
        return self.stored_index.searchsorted(stored_nodes)

    def outputs(self, occlusions: list[Occlusion]) -> Outputs:
        """Return the outputs of the `nodes` in each variant, one variant after the other."""
        n_nodes = len(self.stored_index)
        can_batch = self.model.is_local and self.view.matching is not None
        size = max(1, MAX_BATCH_NODES // n_nodes) if can_batch else 1
        parts = []
        for start in range(0, len(occlusions), size):
            batch = occlusions[start : start + size]
            offsets = n_nodes * np.arange(len(batch))
            view = self._occluded(_copies(self.view, offsets), batch, offsets)
            nodes = (offsets[:, None] + self.nodes).ravel()
            parts.append(self.model.predict(view, nodes, np.tile(self.stored_index, len(batch))))
        return Outputs(torch.cat([part.vectors for part in parts]), parts[0].decoder)

    def _occluded(self, view: View, occlusions: list[Occlusion], offsets: np.ndarray) -> View:
        cut = np.concatenate(
            [o.cut + offset for o, offset in zip(occlusions, offsets, strict=True)]
        )
        if len(cut):
            keys = pair_keys(cut, ordered=False)
            edges, *relations = (
                e.keep(~np.isin(pair_keys(e.pairs(), ordered=False), keys))
                for e in (view.edges, *view.relations)
            )
            features = (
                degree_profile(edges, view.halo) if view.has_degree_features else view.features
            )
            matching = view.matching and replace(view.matching, edges=edges)
            view = replace(
                view, edges=edges, relations=relations, features=features, matching=matching
            )
        if not any(len(o.features) for o in occlusions):
            return view
        original, types = self.view.features, self.view.node_types()
        means = self.model.feature_means
        blocks = [
            with_values(original, o.rows, o.features, means[:, o.features][types[o.rows]])
            for o in occlusions
        ]
        is_dense = isinstance(original, np.ndarray)
        return replace(
            view, features=np.vstack(blocks) if is_dense else sparse.vstack(blocks, "csr")
        )


def _copies(view: View, offsets: np.ndarray) -> View:
    """Return the disjoint union of copies of a view, whose nodes start at the offsets."""
    halo = view.halo
    if isinstance(halo, CachedHalo):
        nodes = (offsets[:, None] + halo.nodes).ravel()
        stored_nodes = np.tile(halo.stored_nodes, len(offsets))
        halo = CachedHalo(halo.states, nodes, stored_nodes, halo.has_inner_edges)
    if len(offsets) == 1 or not (matching := view.matching):
        return replace(view, halo=halo)
    rows = np.tile(np.arange(len(view.visible)), len(offsets))

    def repeated(edges: Adjacency) -> Adjacency:
        edge_ids = np.tile(np.arange(len(edges.indices)), len(offsets))
        columns: dict = {name: column[edge_ids] for name, column in edges.columns().items()}
        columns["indices"] += offsets.repeat(len(edges.indices)).astype(np.int32)
        return replace(edges, indptr=np.r_[0, np.diff(edges.indptr)[rows].cumsum()], **columns)

    edges = repeated(view.edges)
    matching = replace(
        matching,
        edges=edges,
        types=matching.types[rows],
        training_index=matching.training_index[rows],
        halo_index=None if matching.halo_index is None else matching.halo_index[rows],
    )
    return replace(
        view,
        edges=edges,
        features=view.features[rows],
        visible=view.visible[rows],
        types=None if view.types is None else view.types[rows],
        relations=list(map(repeated, view.relations)),
        matching=matching,
        halo=halo,
    )
