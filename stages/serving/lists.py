"""The predictor of ranked lists: of items for a user or an item, or of links for a node."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..data.new_tables import NewTables
from ..data.static import NewGraph
from ..errors import GraphmillError, unknown
from ..estimators.recommendations import Recommender, with_texts
from ..graph.record import Nodes
from ..io.arrays import TEXT
from ..io.ids import index_of
from ..logs import get_logger
from .predictor import Query, RawOutputs
from .static import StaticPredictor

SOURCE_END, ITEM_END = 0, 1

log = get_logger(__name__)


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
        if not (users or items or new.has_rows):
            raise GraphmillError("Say what to recommend for, with `users` or `items`.")
        recommender = self._recommender
        if recommender.ranks_links:  # a list must exclude the known links
            self.restored.require_training_graph()
        built = self._build(new.adding_unknown_nodes(), join=True).built if new.has_rows else None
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
