"""The top-k lists of a saved model, on its training graph or on that graph with new rows."""

from functools import cached_property
from typing import Self, cast

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..data.static import NewGraph
from ..graph.flatten import node_identifiers
from ..graph.record import Nodes
from ..ranking.new_items import ColdStartScorer, item_mixtures
from ..ranking.queries import (
    Catalogue,
    Queries,
    binary_matrix,
    is_liked,
    link_matrix,
    node_queries,
    preferences,
)
from ..ranking.scorer import Scorer, top_lists
from ..settings.task import capabilities
from ..storage.models import EmbeddingIndex
from ..tasks.pairs import scorer_of
from ..tasks.splits.histories import time_sort_keys
from ..tasks.splits.pairs import events_of, predicted_relations
from .restored import RestoredModel

COLUMNS = ("id", "type", "rank", "item", "score", "fallback")


class Recommender:
    """Makes top-k lists from a restored model.

    To recommend with new rows, `new` is the training graph with them added, and `trained` is the
    recommender on the training graph alone. `types` are the node types of the sources or users, and
    of the items.
    """

    def __init__(
        self, restored: RestoredModel, new: NewGraph | None = None, trained: Self | None = None
    ) -> None:
        self.restored = restored
        self.new = new
        self._base_recommender = trained
        self._graph = new.graph if new else restored.graph
        self._index = cast(EmbeddingIndex, restored.model.index)
        self.types = self._index.types
        task = restored.metadata.task
        self.ranks_links = capabilities(task.name).ranks == "links"
        self._relation: str | None = task.settings.get("relation")
        # A link model has neither of these settings.
        self._queries_history = task.settings.get("query") == "history"
        self._liked: float | None = task.settings.get("liked")

    @property
    def items(self) -> Nodes:
        return self._graph.node_types[self.types[1]]

    @cached_property
    def ids(self) -> pa.Array:
        return node_identifiers(self._graph)["id"].combine_chunks() if self.new else self._index.ids

    @cached_property
    def ends(self) -> list[range]:
        """The ranges of the node numbers of the sources or users, and of the items."""
        return list(map(self._graph.span, self.types)) if self.new else self._index.ranges

    @property
    def query_nodes(self) -> np.ndarray:
        """The nodes that have a list."""
        return np.array(self.ends[0]) if self.ranks_links else np.union1d(*self.ends)

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The (k, 2) known links or interactions, by source and then by time, and any weights."""
        if not (self._queries_history or self.ranks_links or self.new):
            return self._index.history, None
        events = events_of(self._graph, *predicted_relations(self._graph, self._relation))
        # Without timestamps, new rows count as later than the old ones.
        sort_keys = [] if self.new and events.times is None else time_sort_keys(events)
        events = events.take(np.lexsort([*sort_keys, events.sources]))
        return events.pairs(), events.weights

    @cached_property
    def known_items(self) -> sparse.csr_array:
        """The (n, n) indicators of each source's links, or of each user's past items."""
        relation = self._graph.relations[str(self.restored.metadata.relation)]
        return link_matrix(self._rows[0], len(self.ids), relation.symmetric)

    @cached_property
    def _query_weights(self) -> sparse.csr_array:
        """The (n, n) weights of the past items from which each user's list is computed."""
        pairs, weights = self._rows
        if self._queries_history:
            return preferences(pairs, weights, self._liked, len(self.ids))
        is_latest = np.diff(pairs[:, 0], append=-1) != 0
        return binary_matrix(pairs[is_latest], self.known_items.shape)

    @cached_property
    def catalogue(self) -> Catalogue:
        items = self.known_items.indices
        if self._liked:
            items = self._query_weights.indices[is_liked(self._query_weights.data, self._liked)]
        return Catalogue(self.ends[1], np.bincount(items, minlength=len(self.ids)))

    @cached_property
    def _scorer(self) -> Scorer:
        restored = self.restored
        if self.new is None:
            return scorer_of(restored.stored_outputs)
        if self.ranks_links:
            return scorer_of(restored.predict(self._graph, np.arange(len(self.ids))))
        base = self._base_recommender or Recommender(restored)
        mixtures = item_mixtures(restored.graph, self._graph, self.types[1], self.new.listed)
        return ColdStartScorer(base._scorer, base.catalogue, mixtures)

    def query_items(self, source: int) -> np.ndarray:
        """Return the nodes that a source's list is based on, by decreasing weight."""
        row = (self.known_items if self.ranks_links else self._query_weights)[[source]]
        return row.indices[np.argsort(-row.data, kind="stable")]

    def lists(self, nodes: np.ndarray, k: int) -> pa.Table:
        """Return the `COLUMNS` and the items' numbers as `node`. The node −1 is an unknown user."""
        n_nodes = len(self.ids)
        queries = node_queries(nodes.clip(0), n_nodes, self.known_items)
        is_item_query = nodes >= 0 if self.ranks_links else np.isin(nodes, self.ends[1])
        own_weight = sparse.diags_array(is_item_query.astype(np.float32))
        known_user_weight = sparse.diags_array((nodes >= 0).astype(np.float32))
        weights = own_weight @ queries.weights
        if not self.ranks_links:
            weights += known_user_weight @ self._query_weights[queries.nodes]
        queries = Queries(queries.nodes, weights, known_user_weight @ queries.excluded)
        lists = top_lists(self._scorer, queries, self.catalogue, k)
        rows, ranks = (lists.items >= 0).nonzero()
        items = lists.items[rows, ranks]
        scores = lists.scores[rows, ranks]
        columns = [
            self.ids.take(pa.array(nodes[rows], mask=nodes[rows] < 0)),
            pa.array(self.types).take(np.where(is_item_query & (not self.ranks_links), 1, 0)[rows]),
            1 + ranks,
            self.ids.take(items),
            pa.array(scores, mask=np.isinf(scores)),
            np.isinf(scores),
        ]
        return pa.table([*columns, items], [*COLUMNS, "node"])


def with_texts(lists: pa.Table, texts: pa.Table | None, first_item: int) -> pa.Table:
    """Return the `COLUMNS` of the lists, followed by each item's displayed columns."""
    table = lists.select(COLUMNS)
    if texts is None:
        return table
    rows = np.asarray(lists["node"]) - first_item
    for name in texts.column_names:
        table = table.append_column(
            f"{name} (item)" if name in COLUMNS else name, texts[name].take(rows)
        )
    return table
