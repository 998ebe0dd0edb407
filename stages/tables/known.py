"""Placing new nodes in the graph that a model was trained on."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.errors import GraphmillError
from graphmill.graph.build import build_adjacency
from graphmill.graph.record import Adjacency, FeatureMatrix, Graph
from graphmill.tables.links import EdgeSource, Linked, link
from graphmill.tables.table import Column, Table, flags

log = logging.getLogger(__name__)


class Placed(NamedTuple):
    """`wanted` (n,) marks the nodes to predict for. The others are only their surroundings.

    `borrowed` holds the features of the training graph's nodes that no table lists. In
    `linked.rows` they follow the tables' rows.
    """

    linked: Linked
    wanted: np.ndarray
    borrowed: FeatureMatrix | None = None


def place(ids: Sequence[Column], edges: EdgeSource, known: Graph | None) -> Placed:
    """The tables' graph, joined to the `known` one if their edges lead into it."""
    adding = edges.settings.model_copy(update={"unknown_nodes": "add"})
    linked = link(ids, edges._replace(settings=adding))
    strangers = linked.ids.filter(linked.rows < 0)
    if known and (met := np.count_nonzero(_among(strangers, known.nodes.ids))):
        log.info("The edges lead to %s nodes of the training graph, so it is read too.", f"{met:,}")
        return _joined(ids, edges, known, linked.ids)
    if len(strangers):
        try:
            linked = link(ids, edges)
        except GraphmillError as error:
            remedy = " If they are nodes of the training graph, repeat --nodes and --edges with its"
            raise GraphmillError(f"{error}{'' if known else f'{remedy} tables.'}") from None
    return Placed(linked, np.ones(len(linked.ids), bool))


def _joined(ids: Sequence[Column], edges: EdgeSource, known: Graph, named: pa.Array) -> Placed:
    """A node in both takes its features from the tables, and keeps its known edges."""
    listed = pa.concat_arrays([column.cells for column in ids])
    others = np.flatnonzero(~_among(known.nodes.ids, listed))
    rest = Table("the training graph", pa.table({"id": known.nodes.ids.take(others)}), others)
    linked = link([*ids, rest["id"]], edges)
    number = compute.index_in(known.nodes.ids, linked.ids).to_numpy()
    linked = linked._replace(edges=_united(linked.edges, known.edges, number))
    wanted = _among(linked.ids, named if edges.settings.unknown_nodes == "add" else listed)
    return Placed(linked, wanted, known.nodes.features[others])


def _united(new: Adjacency, old: Adjacency, number: np.ndarray) -> Adjacency:
    """The edges of both, where node v of the old is node number[v] of the new."""
    a, b = new.to_scipy().tocoo(), old.to_scipy().tocoo()
    weights = None if new.weights is None and old.weights is None else np.r_[a.data, b.data]
    ends = np.r_[a.col, number[b.col]], np.r_[a.row, number[b.row]]
    features = None if new.features is None else np.r_[new.features, old.features]
    return build_adjacency(new.rows, *ends, weights, new.directed, features=features)[0]


def _among(ids: pa.Array, others: pa.Array) -> np.ndarray:
    return flags(compute.is_in(ids, others))
