"""The lists that a saved model serves, for the nodes of its own graph or of one with new rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..data.builder import NewGraph
from ..graph.flatten import identities
from ..graph.record import Graph, Nodes
from ..ranking.new_items import WithNewItems, stand_ins
from ..ranking.preferences import is_liked, preferences
from ..ranking.queries import Catalogue, Queries, by_source, marked, of_nodes
from ..ranking.scorer import Scorer, top_lists
from ..storage.embedding_index import EmbeddingIndex
from ..tasks.listing import scorer_of
from ..tasks.splits.histories import in_sequence
from .pipeline import Pipeline

COLUMNS = ("id", "type", "rank", "item", "score", "fallback")


@dataclass(frozen=True)
class Recommender:
    """`new` is the training graph with new rows joined to it, if there are any."""

    pipeline: Pipeline
    new: NewGraph | None = None

    @property
    def _index(self) -> EmbeddingIndex:
        return cast(EmbeddingIndex, self.pipeline.model.index)

    @property
    def _graph(self) -> Graph:
        return self.new.graph if self.new else self.pipeline.graph

    @property
    def of_links(self) -> bool:
        return self.pipeline.metadata.task.name == "link"

    @property
    def types(self) -> list[str]:
        """Of the sources or users, and of the items."""
        return self._index.types

    @property
    def items(self) -> Nodes:
        return self._graph.node_types[self.types[1]]

    @cached_property
    def ids(self) -> pa.Array:
        return identities(self._graph)["id"].combine_chunks() if self.new else self._index.ids

    @cached_property
    def ends(self) -> list[range]:
        """The numbers of the nodes of those two types."""
        return list(map(self._graph.span, self.types)) if self.new else self._index.ends

    @property
    def everyone(self) -> np.ndarray:
        """The nodes that have a list."""
        return np.array(self.ends[0]) if self.of_links else np.union1d(*self.ends)

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The (k, 2) known links or each user's items in order of time, and any weights."""
        if self._settings.get("query", "latest") == "latest" and not (self.of_links or self.new):
            return self._index.history, None
        events = self._graph.events(str(self.pipeline.metadata.relation))
        # New rows follow the old, and that is their order if they have no times.
        sequence = [] if self.new and events.times is None else in_sequence(events)
        events = events.take(np.lexsort([*sequence, events.sources]))
        return events.pairs(), events.weights

    @property
    def _settings(self) -> dict:
        return self.pipeline.metadata.task.settings

    @cached_property
    def known(self) -> sparse.csr_array:
        """(n, n): what each source is linked to, or each user has had."""
        relation = self._graph.relations[str(self.pipeline.metadata.relation)]
        return by_source(self._rows[0], len(self.ids), relation.symmetric)

    @cached_property
    def _liking(self) -> sparse.csr_array:
        """(n, n): what each user's list rests on."""
        pairs, weights = self._rows
        if self._settings.get("query") == "history":
            return preferences(pairs, weights, self._settings["liked"], len(self.ids))
        is_latest = np.diff(pairs[:, 0], append=-1) != 0
        return marked(pairs[is_latest], self.known.shape)

    @cached_property
    def catalogue(self) -> Catalogue:
        liked = self._settings.get("liked")
        counted = self.known.indices
        if liked:
            counted = self._liking.indices[is_liked(self._liking.data, liked)]
        return Catalogue(self.ends[1], np.bincount(counted, minlength=len(self.ids)))

    @cached_property
    def _scorer(self) -> Scorer:
        pipeline = self.pipeline
        if self.new is None:
            return scorer_of(pipeline.stored_outputs())
        if self.of_links:
            return scorer_of(pipeline.predict(self._graph, np.arange(len(self.ids))))
        trained = Recommender(pipeline)
        mixtures = stand_ins(pipeline.graph, self._graph, self.types[1], self.new.listed)
        return WithNewItems(trained._scorer, trained.catalogue, mixtures)

    def grounds(self, source: int) -> np.ndarray:
        """What a source's list rests on, the weightiest first."""
        row = (self.known if self.of_links else self._liking)[[source]]
        return row.indices[np.argsort(-row.data, kind="stable")]

    def lists(self, nodes: np.ndarray, k: int) -> pa.Table:
        """`COLUMNS`, and the items' numbers as `node`. The node −1 is a stranger without an id."""
        count = len(self.ids)
        queries = of_nodes(nodes.clip(0), count, self.known)
        rests_on_itself = nodes >= 0 if self.of_links else np.isin(nodes, self.ends[1])
        is_own = sparse.diags_array(rests_on_itself.astype(np.float32))
        exists = sparse.diags_array((nodes >= 0).astype(np.float32))
        weights = is_own @ queries.weights
        if not self.of_links:
            weights += exists @ self._liking[queries.nodes]
        queries = Queries(queries.nodes, weights, exists @ queries.known)
        lists = top_lists(self._scorer, queries, self.catalogue, k)
        rows, places = (lists.items >= 0).nonzero()
        items = lists.items[rows, places]
        scores = lists.scores[rows, places]
        columns = [
            self.ids.take(pa.array(nodes[rows], mask=nodes[rows] < 0)),
            pa.array(self.types).take(np.where(rests_on_itself & (not self.of_links), 1, 0)[rows]),
            1 + places,
            self.ids.take(items),
            pa.array(scores, mask=np.isinf(scores)),
            np.isinf(scores),
        ]
        return pa.table([*columns, items], [*COLUMNS, "node"])


def with_texts(lists: pa.Table, texts: pa.Table | None, first_item: int) -> pa.Table:
    """The `COLUMNS` of the lists, and then the texts of each item."""
    table = lists.select(COLUMNS)
    if texts is None:
        return table
    rows = np.asarray(lists["node"]) - first_item
    for name in texts.column_names:
        table = table.append_column(
            f"{name} (item)" if name in COLUMNS else name, texts[name].take(rows)
        )
    return table
