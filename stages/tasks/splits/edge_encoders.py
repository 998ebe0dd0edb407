"""Fitting the encoders of edge features without the rows that a split holds out.

A term is a feature only if it recurs. With a vocabulary of all rows, a training row's features
would therefore reveal whether a held-out row has the same term.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.dataset import Dataset
from ...data.edge_columns import edge_times
from ...data.features import fit_encoders
from ...data.numbering import number_nodes
from ...data.static import StaticGraphBuilder
from ...graph.pairs import isin_sorted, pair_keys
from ...graph.record import Graph, is_known
from ...graph.view import WHOLE_VIEW
from ...settings.audit import HeldOut
from ...settings.task import SplitSettings
from . import nodes
from .pairs import PairSplit

# A function from the (k, 2) pairs of a table's rows and any (k,) times to the mask of visible rows.
Visibility = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


def with_training_edge_encoders(graph: Graph, dataset: Dataset, held_out: HeldOut) -> Graph:
    """Encode the edges of a data set's graph with encoders that are fitted on training rows."""
    if not any(relation.encoding.columns for relation in graph.relations.values()):
        return graph
    if (is_visible := _visibility(graph, held_out, dataset.schema.inductive)) is None:
        return graph
    implicit_types = graph.node_types.keys() - {data.type for data in dataset.nodes}
    numbering = number_nodes(dataset, {}, implicit_types)
    relations = {}
    for data, ends in zip(dataset.edges, numbering.endpoints, strict=True):
        settings, table = data.settings, data.table
        relation = graph.relations[settings.name]
        starts = [graph.span(name).start for name in settings.types]
        pairs = np.column_stack([ends.sources, ends.destinations]).clip(0) + starts
        times = edge_times(table[settings.time], relation) if settings.time else None
        kinds: dict = {name: encoder.kind for name, encoder in relation.encoding.columns.items()}
        encoders = fit_encoders(table, kinds, ends.resolved & is_visible(pairs, times))
        encoding = replace(relation.encoding, columns=encoders)
        relations[settings.name] = replace(relation, encoding=encoding)
    rebuilt = StaticGraphBuilder(replace(graph, relations=relations)).transform(dataset).graph
    return replace(graph, relations=rebuilt.relations)


def _visibility(graph: Graph, held_out: HeldOut, inductive: bool) -> Visibility | None:
    """Return which rows training sees, or None if it sees all, or if the draws differ in that."""
    split = held_out.split
    has_draws = isinstance(split, SplitSettings) and split.splits > 1
    if inductive and not has_draws:
        arrays, _ = nodes.make_splits(graph, split, [("train", WHOLE_VIEW)], held_out.node_type)
        visible = arrays["views/train/nodes"]
        return lambda pairs, _: visible[pairs[:, 0]] & visible[pairs[:, 1]]
    if not (held_out.edges and held_out.split_kind) or isinstance(split, str):
        return None
    splitter = PairSplit(graph, held_out.relation, split, distinct=held_out.split_kind == "links")
    if has_draws and splitter.times is None:
        return None
    labels = splitter.examples.labels if held_out.split_kind == "edges" else None
    keys, start = splitter.hidden(splitter.roles(0, None if labels is None else is_known(labels)))

    def is_visible(pairs: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        if start is None or times is None:
            return ~isin_sorted(pair_keys(pairs, ordered=False), keys)
        return times < start

    return is_visible
