"""Reading new tables as a model's own were read."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.errors import GraphmillError
from graphmill.graph.featureless import one_hot, structure
from graphmill.graph.record import FeatureMatrix, Graph
from graphmill.graph.view import View
from graphmill.settings.tables import EdgeTable, NodeTable, settings_from
from graphmill.storage.artifact import Metadata
from graphmill.tables.collection import qualified, qualified_edges
from graphmill.tables.edge_columns import edge_rows, filled
from graphmill.tables.ends import read_edges
from graphmill.tables.features import edge_features, encode, stacked
from graphmill.tables.files import read_table
from graphmill.tables.known import place
from graphmill.tables.layout import plain
from graphmill.tables.links import EXAMPLES, NO_IDS, EdgeSource
from graphmill.tables.matrices import read_matrix
from graphmill.tables.table import Column, Table, flags, quoted

log = logging.getLogger(__name__)


class NewFiles(NamedTuple):
    """Several tables count as one. There is a matrix for each node table, or none."""

    nodes: list[str]
    edges: list[str]
    matrices: list[str]


class NewGraph(NamedTuple):
    """`wanted` (n,) marks the nodes to predict for. In a collection `graphs` (n,) has their ids."""

    ids: pa.Array
    view: View
    wanted: np.ndarray
    graphs: pa.Array | None


def read_new_graph(
    files: NewFiles,
    encoding: Metadata,
    overrides: dict[str, Any],
    learned: pa.Array | None,
    known: Graph | None,
) -> NewGraph:
    """`learned` holds the ids for which a model has vectors, and `known` is its training graph."""
    width = encoding.get("matrix", 0)
    if len(files.matrices) != len(files.nodes) * bool(width):
        raise GraphmillError(
            f"The model was trained with a feature matrix of {width:,} columns. Give one "
            "--feature-file for each --nodes."
            if width
            else "The model was trained without a feature file. Leave out --feature-file."
        )
    node_keys, edge_keys = (encoding.get(part, {}) | overrides for part in ("nodes", "edges"))
    if "source" in overrides:
        edge_keys["header"] = not overrides["source"].isdecimal()
    node_files = [
        settings_from(NodeTable, node_keys, path=p, label=None, separator=None) for p in files.nodes
    ]
    edge_files = [settings_from(EdgeTable, edge_keys, path=p) for p in files.edges]
    tables = [read_table(file, [file.id, *encoding.get("columns", {})]) for file in node_files]
    first, edge_columns = node_files[0], encoding.get("edge_columns", {})
    listed = pa.concat_arrays([table[first.id].cells for table in tables])
    edge_files = [file.model_copy(update={"features": list(edge_columns)}) for file in edge_files]
    edges = [qualified_edges(file, read_edges(file, listed)) for file in edge_files]
    ids = [table[first.id] for table in tables]
    matrices = [read_matrix(*pair, width) for pair in zip(files.matrices, ids, strict=False)]
    if first.graph and edge_files[0].graph:
        ids = [qualified(table, first.graph, first.id)[first.id] for table in tables]
    source = EdgeSource(edge_files[0], edges, edge_features(edges, edge_columns))
    linked, wanted, borrowed = place(ids, source, known)
    if dropped := linked.cleaned.get("dropped_edges"):
        log.warning("%s edges name an unknown node, and are dropped.", f"{dropped:,}")

    if learned is not None:
        features = _learned_vectors(linked.ids, learned)
    elif encoding.get("stand_in") == "structure":
        features = structure(linked.edges)
    else:
        columns = encoding.get("columns", {})
        parts = [_encoded(table, columns, matrices[n : n + 1]) for n, table in enumerate(tables)]
        # Last comes a row of empty cells, which the nodes that only the edges name pick as row −1.
        blank = _encoded(tables[0].take(np.array([-1])), columns, [np.zeros((1, width))])
        features = stacked([*parts, *([] if borrowed is None else [borrowed]), blank], axis=0)
        features = features[linked.rows]
    view, graphs = View(linked.edges, features, np.ones(len(wanted), bool)), None
    if first.graph:
        if (linked.rows < 0).any():
            raise GraphmillError("A node that only the edges name would be in no graph. List it.")
        graphs = pa.concat_arrays([filled(t[first.graph]).cells for t in tables]).take(linked.rows)
    return NewGraph(linked.ids, view, wanted, graphs)


def read_pairs(
    path: str, read_as: Metadata, overrides: dict[str, Any], ids: pa.Array
) -> list[Column]:
    """A table's sources and targets, under the names that the model's edges had if it has those."""
    keys = {key: read_as[key] for key in ("encoding", "decimal") if key in read_as} | overrides
    file = settings_from(EdgeTable, keys | {"weight": None}, path=path)
    table, named = read_edges(file, ids), {end: read_as.get(end) for end in ("source", "target")}
    if not file.source and all(
        name and plain(name) in map(plain, table.names) for name in named.values()
    ):
        file = file.model_copy(update=named)
    if not len(table):
        raise GraphmillError(f"{path} has no rows below its header.")
    return [side[0] for side in edge_rows([table], file, NO_IDS).ends]


def _encoded(table: Table, columns: Metadata, matrices: list[FeatureMatrix]) -> FeatureMatrix:
    for name in columns:
        if plain(name) not in map(plain, table.names):
            raise GraphmillError(
                f"{table.file} lacks the column {name!r}, which the model was trained with. "
                "Add it, with empty cells where its value is unknown."
            )
    return stacked([*encode(table, columns).values(), *matrices], axis=1)


def _learned_vectors(ids: pa.Array, learned: pa.Array) -> FeatureMatrix:
    places = compute.index_in(ids, learned)
    if places.null_count:
        examples = ", ".join(
            map(quoted, ids.filter(flags(places.is_null()))[:EXAMPLES].to_pylist())
        )
        raise GraphmillError(
            "This model had no features, and learned an embedding for each of its own nodes. So it "
            f"cannot predict for unseen nodes, and there are {places.null_count:,}, such as "
            f"{examples}. Train again with them in the graph, or with `featureless: structure`."
        )
    return one_hot(places.to_numpy(), len(learned))
