"""The predictors of nodes and of whole graphs, and their base for all static graphs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from ..data.dataset import Dataset
from ..data.new_tables import NewTables, read_static_dataset
from ..data.static import NewGraph, StaticGraphBuilder
from ..errors import GraphmillError
from ..graph.flatten import node_identifiers
from ..graph.view import View
from ..io.ids import id_order
from ..io.sources import read_table
from ..logs import get_logger
from ..sampling.degrees import degrees_of
from ..settings.schema import GraphTable
from ..storage.models import StoredModel
from ..tasks.graph import graph_outputs
from .predictor import Predictor, Query, RawOutputs, indices_of

log = get_logger(__name__)


class StaticPredictor(Predictor):
    """The base of the predictors whose graph has no per-example timestamps."""

    def __init__(self, stored: StoredModel, device: torch.device) -> None:
        super().__init__(stored, device)
        self.builder = StaticGraphBuilder(self.graph)

    def _build(
        self, new: NewTables, join: bool | None, required_ids: Mapping[str, pa.Array] = {}
    ) -> NewGraph:
        """Build the graph of new tables, joined to the training graph or on its own."""
        if self.restored.refusal:
            raise GraphmillError(
                f"The model cannot read new tables: {self.restored.refusal}. Add the new rows to "
                "the study's tables, and run it again."
            )
        join = self._check_join(join)
        dataset = read_static_dataset(self.graph, new, self.restored.estimator.reads_edge_features)
        dataset = self._with_graph_table(dataset, new)
        is_joined = join
        if join is None:
            is_joined = not self.graph.is_homogeneous or self.builder.shares_ids(
                dataset, required_ids
            )
        built = self.builder.transform(dataset, self.graph if is_joined else None, required_ids)
        overlap = built.overlap
        if join is None and overlap.suggests_another_graph:
            raise GraphmillError(
                f"{overlap.known:,} of the {overlap.listed:,} ids are in the training graph, but "
                "most have other features and other edges there. Give `join: false` if this is "
                "another graph that happens to use the same ids, or `join: true` if they are the "
                "same nodes."
            )
        if new.has_rows:
            _log_join(built, is_explicit=join is False)
        return built

    def _with_graph_table(self, dataset: Dataset, new: NewTables) -> Dataset:
        """Add the table of `graphs`, if the model reads any of its columns."""
        if not self.graph.collection:
            if new.graphs:
                raise self._wrong_task("Leave out `graphs`.")
            return dataset
        encoding = self.graph.collection.graphs.encoding
        if not (encoding.table and encoding.columns):
            return dataset
        columns = [encoding.table.id, *encoding.columns]
        if not new.graphs:
            raise GraphmillError(
                "The model reads features of whole graphs. Give `graphs`, a table with a row for "
                f"each graph and the columns {', '.join(columns)}."
            )
        keys = {"path": new.graphs, "id": encoding.table.id, "separator": None, "sheet": None}
        settings = new.settings(GraphTable, encoding.table, False, **keys)
        schema = dataset.schema.model_copy(update={"graphs": settings})
        return replace(dataset, schema=schema, graphs=read_table(settings, columns, new.sources))

    def _check_join(self, join: bool | None) -> bool | None:
        """Return `join`, or False if the model has no graph to join to."""
        if self.graph.collection:
            reason = "The graphs of a collection stand alone."
        elif reason := self.restored.missing_graph:
            reason += " To score nodes among their old neighbours, give the old tables too."
            if join is None:
                log.warning(reason)
        else:
            return join
        if join:
            raise GraphmillError(f"{reason} Leave out `join`.")
        return False

    def _require_rows(self, new: NewTables, at: str | None) -> None:
        refuse_time(at)
        if new.pairs:
            raise self._wrong_task("Leave out `pairs`.")
        if not new.has_rows:
            raise GraphmillError("Give the rows to predict for, with `nodes` and any `edges`.")

    def _locate(self, ids: Sequence[str], at: str | None) -> tuple[View, np.ndarray, pa.Array]:
        refuse_time(at)
        types = self.graph.types
        predicted = np.flatnonzero(np.isin(types, self.restored.metadata.predicted_types or types))
        known = node_identifiers(self.graph)["id"].take(predicted).combine_chunks()
        indices = indices_of(ids, known, "node")
        return self.restored.view(self.graph), predicted[indices], known.take(indices)


class NodePredictor(StaticPredictor):
    """Predicts for the listed nodes, sorted by type and then by id."""

    def outputs(self, new: NewTables, query: Query) -> RawOutputs:
        join, at = query.join, query.at
        self._require_rows(new, at)
        built = self._build(new, join)
        graph = built.graph
        mask = built.listed | built.named if self._edges_list_nodes(new) else built.listed
        if types := self.restored.metadata.predicted_types:
            mask = mask & np.isin(graph.types, types)
        if not mask.any():
            names = " or ".join(list(graph.node_types)[number] for number in types or [0])
            raise GraphmillError(
                f"The tables have no {names} to predict for. List some in `nodes`."
            )
        identifiers = node_identifiers(graph)
        nodes = np.flatnonzero(mask)
        nodes = nodes[id_order(identifiers["id"].take(nodes).combine_chunks())]
        nodes = nodes[graph.types[nodes].argsort(kind="stable")]
        columns = {name: identifiers[name].take(nodes) for name in identifiers.column_names}
        view = self.restored.view(graph)
        values = self.restored.predict_on(view, nodes).vectors
        return RawOutputs(columns, values, degrees_of(view, nodes))

    def _edges_list_nodes(self, new: NewTables) -> bool:
        """Check whether the nodes that only the edges name get predictions too."""
        tables = [relation.encoding.table for relation in self.graph.relations.values()]
        policies = [
            new.options.unknown_nodes or (table and table.unknown_nodes) for table in tables
        ]
        return "add" in policies or not new.nodes


class GraphPredictor(StaticPredictor):
    """Predicts for each graph of a collection."""

    def outputs(self, new: NewTables, query: Query) -> RawOutputs:
        join, at = query.join, query.at
        self._require_rows(new, at)
        graph = self._build(new, join).graph
        if not graph.collection:
            raise GraphmillError("Give the graphs' `nodes`, with their column of graph ids.")
        outputs = self.restored.predict(graph, np.arange(len(graph.types)))
        values = graph_outputs(outputs, graph.collection.graph_index)
        sizes = np.bincount(graph.collection.graph_index)
        return RawOutputs({"id": graph.collection.graphs.ids}, values, sizes)


def refuse_time(at: str | None) -> None:
    if at is not None:
        raise GraphmillError("`at` applies only to forecasts.")


def _log_join(built: NewGraph, is_explicit: bool) -> None:
    overlap = built.overlap
    if built.known.any():
        log.info(
            f"Joined the tables to the training graph. It knew {overlap.known:,} of their "
            f"{overlap.listed:,} nodes, and had {overlap.repeated:,} of their "
            f"{overlap.edges:,} edges."
        )
    else:
        reason = "" if is_explicit else ", since the training graph has none of their ids"
        log.info("The tables stand alone%s.", reason)
    for key, action in (("dropped_edges", "Edges dropped"), ("added_nodes", "Nodes added")):
        if count := built.graph.cleaning_counts.get(key):
            log.info("%s for unknown ids: %s.", action, f"{count:,}")
