"""The predictor of node pairs."""

from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
import torch

from ..data.new_tables import NewTables, Pairs, read_pairs
from ..io.ids import NO_IDS, build_index, lookup
from ..logs import get_logger
from ..sampling.degrees import degrees_of
from ..storage.models import EmbeddingIndex, StoredModel
from ..tasks.pairs import pair_outputs
from .explanations import PairExplanation
from .local import LocalGraph
from .predictor import Explanations, Query, RawOutputs
from .static import StaticPredictor, refuse_time

log = get_logger(__name__)


class PairPredictor(StaticPredictor):
    """Scores pairs of nodes, from the stored embeddings unless there are new tables or new ids."""

    subject_columns = ("source", "target")

    def __init__(self, stored: StoredModel, device: torch.device) -> None:
        super().__init__(stored, device)
        self._endpoint_ids = [
            cast(EmbeddingIndex, stored.index).endpoint_ids(end) for end in (0, 1)
        ]
        for ids in self._endpoint_ids:
            build_index(ids)

    def outputs(self, new: NewTables, query: Query) -> RawOutputs:
        join, at = query.join, query.at
        refuse_time(at)
        if not new.pairs:
            raise self._wrong_task("Give it `pairs`.")
        if query.ids:
            raise self._wrong_task("Leave out `ids`: `pairs` says what to predict for.")
        restored = self.restored
        index = cast(EmbeddingIndex, restored.model.index)
        relation = self.graph.relations[str(restored.metadata.relation)]
        pairs = read_pairs(relation, new, index.ids, restored.metadata.pair_features)
        indices = list(map(lookup, pairs.endpoints, self._endpoint_ids))
        is_unknown = np.column_stack(indices) < 0
        can_add_nodes = not (restored.missing_graph or restored.refusal)
        degrees: np.ndarray | None = None
        is_new: np.ndarray | bool = False
        if new.has_rows or (is_unknown.any() and can_add_nodes):
            values, degrees, is_new, is_unknown = self._score_on_new_graph(
                new, join, pairs, index.types
            )
        else:
            _refuse_unknown(pairs, is_unknown, index.types)
            nodes = np.column_stack(indices) + [end.start for end in index.ranges]
            values = pair_outputs(
                restored.stored_outputs, nodes, pairs.features, relation.symmetric
            )
            if not restored.missing_graph:
                degrees = self.local.degrees[nodes].min(axis=1)
                is_new = self.local.is_added[nodes].any(axis=1)
        new_node = is_unknown.any(axis=1)
        if new_node.any():
            log.warning(
                "%s of the pairs name an id that no table has. It is scored as a node without "
                "features or edges, and the column new_node marks those pairs.",
                f"{new_node.sum():,}",
            )
        source, target = (column.cells for column in pairs.endpoints)
        identifiers = {"source": source, "target": target, "new_node": new_node}
        return RawOutputs(identifiers, values, degrees, is_new)

    def _explanations(self, new: NewTables, query: Query) -> Explanations:
        refuse_time(query.at)
        index = cast(EmbeddingIndex, self.restored.model.index)
        relation = self.graph.relations[str(self.restored.metadata.relation)]
        pairs = read_pairs(relation, new, index.ids, self.restored.metadata.pair_features)
        indices = np.column_stack(list(map(lookup, pairs.endpoints, self._endpoint_ids)))
        _refuse_unknown(pairs, indices < 0, index.types)
        for row, pair in enumerate(indices + [end.start for end in index.ranges]):
            features = None if pairs.features is None else pairs.features[row]
            explanation = PairExplanation(self.local, pair, relation, features, self._feature_means)
            yield [column.cells[row] for column in pairs.endpoints], explanation

    @cached_property
    def _feature_means(self) -> np.ndarray | None:
        """The means of the stored pairs' own features."""
        features = self.graph.events(str(self.restored.metadata.relation)).features
        return None if features is None else features.mean(axis=0)

    def _score_on_new_graph(
        self, new: NewTables, join: bool | None, pairs: Pairs, types: list[str]
    ) -> tuple[torch.Tensor, np.ndarray, np.ndarray, np.ndarray]:
        """Return the pairs' outputs, degrees and `is_new`, and a (k, 2) mask of ids in no table."""
        endpoints = list(zip(types, pairs.endpoints, strict=True))
        required_ids = dict.fromkeys(types, NO_IDS)
        for name, column in endpoints:
            required_ids[name] = pa.concat_arrays([required_ids[name], column.distinct])
        local = self._build(new, join, required_ids, [] if self.task.ranks else None)
        built, graph = local.built, local.built.graph
        indices = [lookup(column, graph.node_types[name].ids) for name, column in endpoints]
        numbers = np.column_stack(indices) + [graph.span(name).start for name in types]
        if new.options.unknown_nodes == "refuse":
            _refuse_unknown(pairs, built.isolated[numbers], types)
        is_new = np.logical_or(*self.local.is_new(local, numbers).T)
        return *self._score_pairs(local, numbers, pairs.features), is_new, built.isolated[numbers]

    def _score_pairs(
        self, local: LocalGraph, numbers: np.ndarray, features: np.ndarray | None
    ) -> tuple[torch.Tensor, np.ndarray]:
        """Return the outputs and the degrees of (k, 2) pairs of a local graph's nodes."""
        graph, nodes = local.built.graph, np.unique(numbers)
        if self.task.ranks and not self.restored.estimator.uses_only_endpoint_vectors:
            nodes = np.arange(len(graph.types))
        symmetric = graph.relations[str(self.restored.metadata.relation)].symmetric
        if local.has_halo:
            vectors, degrees = self.local.vectors(local, nodes, updates_named=False)
            outputs = self.restored.stored_outputs._replace(vectors=vectors)
        else:
            view = self.restored.view(graph)
            outputs, degrees = self.restored.predict_on(view, nodes), degrees_of(view, nodes)
        rows = nodes.searchsorted(numbers)
        values = pair_outputs(outputs, rows, features, symmetric)
        return values, degrees[rows].min(axis=1)


def _refuse_unknown(pairs: Pairs, is_unknown: np.ndarray, types: list[str]) -> None:
    for column, mask, name in zip(pairs.endpoints, is_unknown.T, types, strict=True):
        column.forbid(mask, f"is the id of no {name} in the graph. Correct it, or remove the row.")
