"""Reading a recommender's new users, items and interactions, without building a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..graph.record import Events, Graph, concatenate_events
from ..io.ids import index_of
from .dataset import Dataset
from .numbering import number_nodes
from .static import edge_events, implicit_types, without_incomplete_times


class NewNodes(NamedTuple):
    """The nodes of one type in new tables. Those that the graph lacks follow its own in number.

    added_ids: the ids that the graph lacks
    listed:    the node of each row of the type's concatenated node tables
    named:     the nodes that an edge table names, with repeats
    """

    added_ids: pa.Array
    listed: np.ndarray
    named: np.ndarray


def read_interactions(
    graph: Graph, relations: Sequence[str], dataset: Dataset, base_ids: Mapping[str, pa.Array]
) -> tuple[dict[str, NewNodes], Events]:
    """Return the nodes of new tables by type, and their rows of the `relations`.

    `base_ids` are the graph's ids that the tables need to be read. Unless unknown ids are refused
    or dropped, those are only the ones that look like a null.
    """
    dataset = replace(dataset, edges=list(map(without_incomplete_times, dataset.edges)))
    numbering = number_nodes(dataset, base_ids, implicit_types(graph, dataset))
    numbers, nodes = {}, {}
    for name, (ids, rows) in numbering.nodes.items():
        stored_ids = graph.node_types[name].ids
        numbers[name] = index_of(ids, stored_ids)
        added = np.flatnonzero(numbers[name] < 0)
        numbers[name][added] = len(stored_ids) + np.arange(len(added))
        listed = numbers[name][rows.argsort()[np.count_nonzero(rows < 0) :]]
        nodes[name] = NewNodes(ids.take(added), listed, listed[:0])
    parts = []
    for data, endpoints in zip(dataset.edges, numbering.endpoints, strict=True):
        events, _ = edge_events(data, endpoints, graph.relations[data.settings.name])
        ends = []
        for name, local in zip(data.settings.types, events.pairs().T, strict=True):
            ends.append(numbers[name][local])
            nodes[name] = nodes[name]._replace(named=np.concatenate([nodes[name].named, ends[-1]]))
        if data.settings.name in relations:
            parts.append(Events(ends[0], ends[1], events.weights, times=events.times))
    no_nodes = np.empty(0, np.int32)
    return nodes, concatenate_events(parts or [Events(no_nodes, no_nodes)])
