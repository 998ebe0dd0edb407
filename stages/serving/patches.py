"""Building the patches that a request's rows make in a stored database.

The graph builder inserts the new rows into an excerpt: the few stored rows that they replace, refer
to or give a timestamp. Whatever it adds or changes there is the patch.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from ..data.clocks import is_backdated
from ..data.dataset import Dataset
from ..data.tables import NodeData
from ..data.temporal import TemporalGraphBuilder
from ..data.time_coverage import NewTimes
from ..data.timing import time_source
from ..data.upsert import take_rows
from ..graph.database import Database
from ..graph.overlay import DENSE_CELLS, Patch
from ..graph.record import Link, Nodes
from ..io.ids import build_index, index_of
from ..sampling.history import ForeignKey, History

NO_ROWS = np.empty(0, np.int64)


class NewRows(NamedTuple):
    """A request's patches by table, the indices of each of its tables' rows, and their times."""

    patches: dict[str, Patch]
    rows: list[np.ndarray]
    times: NewTimes


def new_rows(builder: TemporalGraphBuilder, history: History, dataset: Dataset) -> NewRows:
    """Build the patches of a request's tables. `history` is that of the builder's template."""
    if not dataset.nodes:
        return NewRows({}, [], NewTimes())
    stored = cast(Database, builder.template)
    subsets = _related_rows(stored, history, dataset)
    n_new = sum(len(data.table) for data in dataset.nodes)
    tables = {
        name: _excerpt(nodes, subsets[name], subsets, n_new)
        for name, nodes in stored.node_types.items()
    }
    built, listed = builder.transform(dataset, replace(stored, node_types=tables))
    # The index in the whole database of each row of the excerpt, and of each row added to it.
    indices = {
        name: np.concatenate([subset, history.sizes[name] + np.arange(len(nodes) - len(subset))])
        for (name, subset), nodes in zip(subsets.items(), built.node_types.values(), strict=True)
    }
    patches = {}
    for name, nodes in built.node_types.items():
        n_stored = len(subsets[name])
        is_written = np.arange(len(nodes)) >= n_stored
        for data, rows in zip(dataset.nodes, listed, strict=True):
            is_written[rows if data.type == name else NO_ROWS] = True
        is_changed = is_written.copy()
        if nodes.times is not None:
            is_changed[:n_stored] |= nodes.times[:n_stored] != tables[name].times
        if not len(rows := np.flatnonzero(is_changed)):
            continue
        links = {}
        for column, link in nodes.links.items():
            parents = np.append(indices[link.referenced_table], -1)[link.rows[rows]]
            kept = ~is_written[rows]
            parents[kept] = history.rows[name].links(column, indices[name][rows[kept]])
            links[column] = Link(link.referenced_table, parents.astype(np.int32))
        patches[name] = Patch(indices[name][rows], replace(take_rows(nodes, rows), links=links))
    rows_by_table = [indices[d.type][rows] for d, rows in zip(dataset.nodes, listed, strict=True)]
    return NewRows(patches, rows_by_table, builder.coverage.new_times(built, dataset.nodes, listed))


def _related_rows(stored: Database, history: History, dataset: Dataset) -> dict[str, np.ndarray]:
    """Return by table the ascending stored rows that the builder reads to insert the new ones."""
    tables = stored.node_types
    # An empty type without a table would be taken for one that training has yet to fill.
    related = {
        name: [np.arange(min(len(nodes), not (nodes.encoding.table or nodes.links)))]
        for name, nodes in tables.items()
    }

    def add(name: str, rows: np.ndarray) -> None:
        """Add rows, and those that they inherit their timestamps from."""
        related[name].append(rows := rows[rows >= 0])
        if len(rows) and (key := time_source(tables[name])):
            link = tables[name].links[key]
            add(link.referenced_table, link.rows[rows])

    def add_replaced(name: str, rows: np.ndarray, is_dated_by_children: bool = False) -> None:
        """Add rows whose timestamps may change, and those that inherit or decide them."""
        add(name, rows)
        for child, nodes in tables.items() if (rows >= 0).any() else ():
            for key in history.keys_from(child):
                if key.referenced_table == name and key.column == time_source(nodes):
                    add_replaced(child, _children(history, key, rows))
                elif key.referenced_table == name and is_dated_by_children:
                    add(child, _children(history, key, rows))

    null_keys: list[ForeignKey] = []
    for data in dataset.nodes:
        parents = {}
        for key in history.keys_from(data.type):
            build_index(ids := tables[key.referenced_table].ids)
            parents[key] = index_of(data.foreign_key(key.column).distinct, ids)
            add(key.referenced_table, parents[key])
        if data.key:
            # A large table's index takes seconds, so only a request with its rows builds it.
            build_index(ids := tables[data.type].ids)
            rows = index_of(data.table[data.key].cells, ids)
            add_replaced(data.type, rows, is_backdated(data.type, stored))
        else:
            add(data.type, _possible_duplicates(history, data, parents))
            null_keys += [key for key, rows in parents.items() if (rows < 0).any()]
    # A key that leaves the excerpt becomes null, and its row could pass for a duplicate of these.
    for key in null_keys:
        link = tables[key.table].links[key.column]
        add(key.referenced_table, link.rows[np.concatenate(related[key.table])])
    return {name: np.unique(np.concatenate(parts)) for name, parts in related.items()}


def _possible_duplicates(
    history: History, data: NodeData, parents: Mapping[ForeignKey, np.ndarray]
) -> np.ndarray:
    """Return the stored rows that may equal those of a table without a primary key."""
    if not parents:
        return np.arange(history.sizes[data.type])
    # The largest table has the fewest children per row.
    key = max(parents, key=lambda key: history.sizes[key.referenced_table])
    rows = _children(history, key, parents[key])
    if (parents[key] >= 0).all():
        return rows
    links = history.rows[data.type].stored.links[key.column]
    return np.r_[rows, history.cached(("null", key), lambda: np.flatnonzero(links.rows < 0))]


def _children(history: History, key: ForeignKey, parents: np.ndarray) -> np.ndarray:
    """Return all the rows that refer to some parents, whether or not they are ever visible."""
    timeline = history.timeline(key)
    sizes = timeline.unchanged_sizes(parents)
    return timeline.slices(parents, np.zeros_like(sizes), sizes)[0]


def _excerpt(
    nodes: Nodes, rows: np.ndarray, subsets: Mapping[str, np.ndarray], n_new: int
) -> Nodes:
    """Select rows, and renumber their foreign keys. One to a row outside `subsets` is null."""
    excerpt = take_rows(nodes, rows)
    # The new rows take the excerpt's format.
    if sparse.issparse(nodes.features) and n_new * nodes.features.shape[1] > DENSE_CELLS:
        excerpt = replace(excerpt, features=sparse.csr_array(excerpt.features))
    links = {}
    for column, link in excerpt.links.items():
        parents = subsets[link.referenced_table]
        positions = parents.searchsorted(link.rows).astype(np.int32)
        is_included = np.append(parents, -2)[positions] == link.rows
        links[column] = Link(link.referenced_table, np.where(is_included, positions, -1))
    return replace(excerpt, links=links)
