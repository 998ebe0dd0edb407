"""Local prediction: computing a request's nodes from the cached states of their stored neighbours.

A request is joined to a subgraph that has only the stored nodes which it names, and the neighbours
of those which it computes. So it costs its own size, and changes nothing for other rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import torch
from scipy.sparse import csgraph

from ..data.dataset import Dataset
from ..data.joining import is_foreign_key
from ..data.static import NewGraph
from ..estimators.restored import RestoredModel
from ..graph.featureless import degree_profile
from ..graph.flatten import all_edges
from ..graph.halo import CachedHalo, NotRecordedError
from ..graph.record import Graph
from ..graph.subgraphs import SubgraphIndex
from ..graph.view import View
from ..io.edge_tables import endpoint_columns
from ..io.ids import NO_IDS, chained, index_of, lookup
from ..tasks.base import Outputs
from .state_cache import NO_NODES, StateCache


class Mentions(NamedTuple):
    """The stored nodes that a request mentions, with repeats.

    listed:   those with a row in a node table
    named:    those in an edge table
    relinked: those at either end of an edge between two stored nodes, other than an unchanged
              foreign key to another type
    required: those that it asks for by id

    `n_rows_between_stored` counts the edge rows between two stored nodes, with all foreign keys.
    """

    listed: np.ndarray
    named: np.ndarray
    relinked: np.ndarray
    required: np.ndarray
    n_rows_between_stored: int

    def nodes(self) -> np.ndarray:
        return np.concatenate([self.listed, self.named, self.required])


class LocalGraph(NamedTuple):
    """The graph of a request, with (n,) each node's index in the stored graph, or −1.

    Unless `has_halo`, it is a whole graph: the request alone, or joined to all stored nodes.
    """

    built: NewGraph
    stored_index: np.ndarray
    has_halo: bool


class LocalModel:
    """A restored model with the indexes and the cache of its stored graph."""

    def __init__(self, restored: RestoredModel, has_cache: bool) -> None:
        self.restored = restored
        self._graph = restored.graph
        self.subgraphs = SubgraphIndex(self._graph)
        self.is_local = restored.estimator.is_local
        self.degrees = restored.stored_view.edges.degrees
        # The nodes that `update` added. The last entry is for the index −1 of a request's own.
        self.is_added = np.append(restored.stored_view.training_index < 0, True)
        self.cache = StateCache(restored, has_cache)

    @cached_property
    def feature_means(self) -> np.ndarray:
        """The mean features of each type's stored nodes: (types, f)."""
        features, graph = self.restored.stored_view.features, self._graph
        spans = map(graph.span, graph.node_types)
        return np.array([features[span.start : span.stop].mean(axis=0) for span in spans])

    def mentions(self, dataset: Dataset, required_ids: Mapping[str, pa.Array]) -> Mentions:
        types = self._graph.node_types

        def stored(name: str, indices: np.ndarray) -> np.ndarray:
            return indices[indices >= 0] + self._graph.span(name).start

        listed_ids = [(data.type, data.table[data.settings.id].cells) for data in dataset.nodes]
        listed = [stored(name, index_of(ids, types[name].ids)) for name, ids in listed_ids]
        required = [
            stored(name, index_of(ids, types[name].ids)) for name, ids in required_ids.items()
        ]
        named: list[np.ndarray] = []
        relinked: list[np.ndarray] = []
        n_rows_between_stored = 0
        for data in dataset.edges:
            names = data.settings.types
            own_ids = (ids for name, ids in listed_ids if name == names[0])
            known_ids = chained([types[names[0]].ids, *own_ids]) if names[0] == names[1] else NO_IDS
            columns = endpoint_columns(data.table, data.settings, known_ids, allow_empty=True)
            ends = [lookup(c, types[name].ids) for c, name in zip(columns, names, strict=True)]
            is_relinking = (ends[0] >= 0) & (ends[1] >= 0)
            named += map(stored, names, ends)
            sources, targets = map(stored, names, (end[is_relinking] for end in ends))
            n_rows_between_stored += len(sources)
            if names[0] != names[1] and is_foreign_key(self._graph, data.settings.name):
                # Otherwise a listed row would bring in all other rows with the same parent.
                is_changed = ~self.subgraphs.are_adjacent(data.settings.name, sources, targets)
                sources, targets = sources[is_changed], targets[is_changed]
            relinked += [sources, targets]
        parts = (np.concatenate([NO_NODES, *part]) for part in (listed, named, relinked, required))
        return Mentions._make([*parts, n_rows_between_stored])

    def base_nodes(self, mentions: Mentions, wanted_types: Sequence[int] | None) -> np.ndarray:
        """Select the stored nodes to join a request to.

        A node that an edge names is computed too if it is required, or has one of the
        `wanted_types`. With None, none is.
        """
        if mentions.n_rows_between_stored >= self.subgraphs.n_rows > 0:  # it may list all edges
            return np.arange(len(self._graph.types))
        computed = [mentions.listed, mentions.relinked]
        if wanted_types is not None:
            is_wanted = np.isin(self._graph.types[mentions.named], wanted_types)
            computed.append(mentions.named[is_wanted | np.isin(mentions.named, mentions.required)])
        neighbours = self.subgraphs.neighbours(np.unique(np.concatenate(computed)))
        return np.unique(np.concatenate([mentions.nodes(), neighbours]))

    def vectors(
        self, local: LocalGraph, nodes: np.ndarray, updates_named: bool
    ) -> tuple[torch.Tensor, np.ndarray]:
        """Return the outputs and degrees of distinct nodes of a request's graph.

        With `updates_named`, a stored node that gets an edge to a new node is computed too. That
        takes a second pass, so that the other new nodes at it stay independent of each other.
        """
        built = local.built
        if not local.has_halo:
            view = self.restored.view(built.graph)
            return self.restored.predict_on(view, nodes).vectors, view.edges.degrees[nodes]
        core = built.listed | built.relinked | ~built.known
        # A request that repeats every stored edge lists the whole graph, with or without its nodes.
        core |= 0 < self.subgraphs.n_rows <= built.overlap.repeated
        is_computed = _linked_to_changes(built, core)[nodes]
        passes = [(core, is_computed)]
        if updates_named:
            is_extra = (built.changed & built.named & ~core)[nodes]
            extended = core.copy()
            extended[nodes[is_extra]] = True
            passes.append((extended, is_extra))
        vectors = torch.from_numpy(cast(np.ndarray, self.cache.outputs)[local.stored_index[nodes]])
        degrees = self.degrees[local.stored_index[nodes]]
        for computed, mask in passes:
            if mask.any():
                view = self.view(built.graph, local.stored_index, computed)
                vectors[mask] = self.predict(view, nodes[mask], local.stored_index).vectors.cpu()
                degrees[mask] = view.edges.degrees[nodes[mask]]
        return vectors, degrees

    def is_new(self, local: LocalGraph, nodes: np.ndarray) -> np.ndarray:
        """Return which of a local graph's nodes the training graph did not have."""
        graph = local.built.graph
        index = local.stored_index if local.has_halo else self.restored.stored_index(graph)
        return self.is_added[index[nodes]]

    def view_around(self, nodes: np.ndarray) -> tuple[View, np.ndarray]:
        """Return the view that computes some stored nodes, and its nodes' ascending indices."""
        if self.cache.states is None:
            return self.restored.stored_view, np.arange(len(self.degrees))
        members = np.union1d(nodes, self.subgraphs.neighbours(nodes))
        return self.view(self.subgraphs.induced(members), members, np.isin(members, nodes)), members

    def view(self, graph: Graph, stored_index: np.ndarray, is_computed: np.ndarray) -> View:
        """Return the view of a subgraph in which the nodes outside an (n,) mask are the halo."""
        edges = all_edges(graph)
        in_halo = np.flatnonzero(~is_computed)
        has_inner_edges = bool((is_computed[edges.indices] & is_computed[edges.targets()]).any())
        halo = CachedHalo(self.cache.states or {}, in_halo, stored_index[in_halo], has_inner_edges)
        halo_index = np.where(is_computed, -1, stored_index)
        view = self.restored.matched_view(graph, stored_index, halo_index, edges)
        features = degree_profile(edges, halo) if view.has_degree_features else view.features
        return replace(view, features=features, halo=halo)

    def predict(self, view: View, nodes: np.ndarray, stored_index: np.ndarray) -> Outputs:
        """Run the estimator for distinct computed nodes of a local graph's `view`."""
        try:
            return self.restored.predict_on(view, nodes)
        except NotRecordedError as error:
            (key,) = error.args
            halo = cast(CachedHalo, view.halo)
            stored_nodes = np.setdiff1d(stored_index[nodes], [-1])
            states = self.cache.with_masked_states(halo.states, key, stored_nodes)
            if key not in states:
                raise
        return self.predict(replace(view, halo=replace(halo, states=states)), nodes, stored_index)


def _linked_to_changes(built: NewGraph, core: np.ndarray) -> np.ndarray:
    """Return the mask of the `core` nodes that a path within the core connects to a change.

    The others are stored nodes that were listed as they are, and keep their stored outputs.
    """
    if built.changed[core].all():
        return core
    edges = all_edges(built.graph)
    inner_edges = edges.keep(core[edges.indices] & core[edges.targets()])
    adjacency = replace(inner_edges, weights=None).to_scipy()
    _, components = csgraph.connected_components(adjacency, directed=False)
    return core & (np.bincount(components, built.changed) > 0)[components]
