"""The predictors of node pairs and of ranked lists."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
import torch
from pyarrow import compute

from ..data.new_tables import NewTables, Pairs, read_pairs
from ..data.static import NewGraph
from ..errors import GraphmillError, unknown
from ..estimators.recommendations import Recommender, with_texts
from ..graph.record import Nodes
from ..io.arrays import TEXT
from ..io.ids import NO_IDS, index_of, lookup
from ..storage.models import EmbeddingIndex
from ..tasks.pairs import pair_outputs
from .predictor import Query, RawOutputs
from .static import StaticPredictor, refuse_time

SOURCE_END, ITEM_END = 0, 1

log = logging.getLogger(__name__)


class ListPredictor(StaticPredictor):
    """Ranks items for a user or a query item, or candidate links for a node."""

    @cached_property
    def _recommender(self) -> Recommender:
        return Recommender(self.restored)

    def outputs(self, new: NewTables, query: Query) -> RawOutputs:
        raise self._wrong_task("Use `recommend`.")

    def recommend(
        self,
        users: Sequence[str],
        items: Sequence[str],
        k: int,
        new: NewTables,
        show: Sequence[str],
    ) -> pa.Table:
        if not self.task.ranks:
            return super().recommend(users, items, k, new, show)
        if not (users or items or new.has_rows):
            raise GraphmillError("Say what to recommend for, with `users` or `items`.")
        recommender = self._recommender
        if recommender.ranks_links:  # a list must exclude the known links
            self.restored.require_training_graph()
        built = self._build(new.adding_unknown_nodes(), join=True) if new.has_rows else None
        if built:
            recommender = Recommender(self.restored, built, recommender)
        user_nodes = _nodes_of(recommender, SOURCE_END, users)
        nodes = np.unique(np.r_[user_nodes, _item_nodes(recommender, items)])
        if built and not len(nodes):
            is_source = np.isin(np.arange(len(built.named)), recommender.ends[SOURCE_END])
            in_new_tables = np.flatnonzero(built.listed | (built.named & is_source))
            nodes = np.intersect1d(in_new_tables, recommender.query_nodes)
        if built and not recommender.ranks_links:
            _warn_of_featureless_items(recommender, built)
        lists = recommender.lists(nodes, k)
        if unknown_users := list(dict.fromkeys(np.array(users, object)[user_nodes < 0])):
            lists = _with_popular_lists(lists, unknown_users)
        return with_texts(
            lists, _item_texts(recommender.items, show), recommender.ends[ITEM_END].start
        )


class PairPredictor(ListPredictor):
    """Scores pairs of nodes, from the stored embeddings unless there are new tables or new ids."""

    def outputs(self, new: NewTables, query: Query) -> RawOutputs:
        join, at = query.join, query.at
        refuse_time(at)
        if not new.pairs:
            raise self._wrong_task("Give it `pairs`.")
        restored = self.restored
        index = cast(EmbeddingIndex, restored.model.index)
        relation = self.graph.relations[str(restored.metadata.relation)]
        pairs = read_pairs(relation, new, index.ids, restored.metadata.pair_features)
        indices = [
            lookup(column, index.endpoint_ids(end)) for end, column in enumerate(pairs.endpoints)
        ]
        is_unknown = np.column_stack(indices) < 0
        can_add_nodes = not (restored.missing_graph or restored.refusal)
        if new.has_rows or (is_unknown.any() and can_add_nodes):
            values, is_unknown = self._score_on_new_graph(new, join, pairs, index.types)
        else:
            _refuse_unknown(pairs, is_unknown, index.types)
            nodes = np.column_stack(indices) + [end.start for end in index.ranges]
            values = pair_outputs(
                restored.stored_outputs, nodes, pairs.features, relation.symmetric
            )
        new_node = is_unknown.any(axis=1)
        if new_node.any():
            log.warning(
                "%s of the pairs name an id that no table has. It is scored as a node without "
                "features or edges, and the column new_node marks those pairs.",
                f"{new_node.sum():,}",
            )
        source, target = (column.cells for column in pairs.endpoints)
        return RawOutputs({"source": source, "target": target, "new_node": new_node}, values)

    def _score_on_new_graph(
        self, new: NewTables, join: bool | None, pairs: Pairs, types: list[str]
    ) -> tuple[torch.Tensor, np.ndarray]:
        """Return the pairs' outputs, and the (k, 2) mask of the ids that only the pairs name."""
        endpoints = list(zip(types, pairs.endpoints, strict=True))
        required_ids = dict.fromkeys(types, NO_IDS)
        for name, column in endpoints:
            required_ids[name] = pa.concat_arrays([required_ids[name], column.distinct])
        built = self._build(new, join, required_ids)
        graph = built.graph
        indices = [lookup(column, graph.node_types[name].ids) for name, column in endpoints]
        numbers = np.column_stack(indices) + [graph.span(name).start for name in types]
        if new.options.unknown_nodes == "refuse":
            _refuse_unknown(pairs, built.isolated[numbers], types)
        nodes = np.unique(numbers)
        if self.task.ranks and not self.restored.estimator.uses_only_endpoint_vectors:
            nodes = np.arange(len(graph.types))
        symmetric = graph.relations[str(self.restored.metadata.relation)].symmetric
        outputs = self.restored.predict(graph, nodes)
        values = pair_outputs(outputs, nodes.searchsorted(numbers), pairs.features, symmetric)
        return values, built.isolated[numbers]


def _refuse_unknown(pairs: Pairs, is_unknown: np.ndarray, types: list[str]) -> None:
    for column, mask, name in zip(pairs.endpoints, is_unknown.T, types, strict=True):
        column.forbid(mask, f"is the id of no {name} in the graph. Correct it, or remove the row.")


def _nodes_of(recommender: Recommender, end: int, ids: Sequence[str]) -> np.ndarray:
    """Return the node numbers of ids among the `SOURCE_END` or the `ITEM_END`, or −1."""
    span = recommender.ends[end]
    stripped = pa.array([id.strip() for id in ids], TEXT)
    indices = index_of(stripped, recommender.ids[span.start : span.stop])
    return np.where(indices < 0, -1, span.start + indices)


def _item_nodes(recommender: Recommender, ids: Sequence[str]) -> np.ndarray:
    """Return the node numbers of the items to make lists for, refusing any that is unknown."""
    end = SOURCE_END if recommender.ranks_links else ITEM_END
    nodes = _nodes_of(recommender, end, ids)
    for id in np.array(ids, object)[nodes < 0]:
        name = recommender.types[end]
        if recommender.ranks_links and _nodes_of(recommender, ITEM_END, [id])[0] >= 0:
            raise GraphmillError(
                f"{id!r} is a {recommender.types[ITEM_END]}. Only a {name} has a list."
            )
        raise GraphmillError(
            f"The model knows no {name} with the id {id!r}. For a new one, give its row with "
            "`nodes`, or its edges with `edges`."
        )
    return nodes


def _with_popular_lists(lists: pa.Table, users: list[str]) -> pa.Table:
    """Give each unknown user a copy of the list without an id, which has the most popular items."""
    log.warning("The model knows nothing of %s. The list is of the most popular.", ", ".join(users))
    popular = lists.filter(compute.field("id").is_null())
    copies = [popular.set_column(0, "id", pa.array([id] * len(popular), TEXT)) for id in users]
    return pa.concat_tables([lists.filter(compute.field("id").is_valid()), *copies])


def _warn_of_featureless_items(recommender: Recommender, built: NewGraph) -> None:
    items = np.intersect1d(np.flatnonzero(~built.known & ~built.listed), recommender.ends[ITEM_END])
    if len(items):
        log.warning(
            "%d of the items, such as %r, are not in the training graph, and are ignored. Give "
            "their features with `nodes`.",
            len(items),
            recommender.ids[items[0]].as_py(),
        )


def _item_texts(items: Nodes, show: Sequence[str]) -> pa.Table | None:
    """Select the items' columns that the study or the request shows in a list."""
    stored = items.texts.column_names if items.texts else []
    for name in (name for name in show if name not in stored):
        problem = (
            unknown("column", name, stored) if stored else f"the model has no column {name!r}."
        )
        raise GraphmillError(
            f"`show`: {problem} To keep a column that is not a feature, list it in the study under "
            "the key show of the items' table, and run the study again."
        )
    names = list(dict.fromkeys([*items.shown, *show]))
    return items.texts.select(names) if items.texts and names else None
