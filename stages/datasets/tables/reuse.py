"""Reading new tables as a model's own were read."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from graphmill.datasets.tables.assembly import read_nodes
from graphmill.datasets.tables.encoders import from_facts
from graphmill.datasets.tables.ends import read_edges
from graphmill.datasets.tables.features import picked, stacked
from graphmill.datasets.tables.layout import plain
from graphmill.datasets.tables.links import EXAMPLES, Linked, link
from graphmill.datasets.tables.matrices import read_matrix
from graphmill.datasets.tables.table import Table, flags, quoted
from graphmill.errors import GraphmillError
from graphmill.graph.artifact import Facts
from graphmill.graph.featureless import one_hot, structure
from graphmill.graph.record import FeatureMatrix
from graphmill.graph.view import View
from graphmill.study.tables import EdgeTable, NodeTable, settings_from


class NewFiles(NamedTuple):
    """Several tables count as one. There is a matrix for each node table, or none."""

    nodes: list[str]
    edges: list[str]
    matrices: list[str]


def read_new_graph(
    files: NewFiles, encoding: Facts, overrides: dict[str, Any], learned: pa.Array | None
) -> tuple[pa.Array, View]:
    """The ids and the view. `learned` holds the ids for which a model has learned vectors."""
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
        settings_from(NodeTable, node_keys, path=p, label="", separator=None) for p in files.nodes
    ]
    edge_files = [settings_from(EdgeTable, edge_keys, path=p) for p in files.edges]
    tables = [read_nodes(file, [file.id, *encoding.get("columns", {})]) for file in node_files]
    ids = [table[node_files[0].id] for table in tables]
    listed = pa.concat_arrays([column.cells for column in ids])
    linked = link(ids, [read_edges(file, listed) for file in edge_files], edge_files[0])

    if learned is not None:
        features = _learned_vectors(linked.ids, learned)
    elif encoding.get("stand_in") == "structure":
        features = structure(linked.edges)
    else:
        parts = [_column(tables, linked, *item) for item in encoding.get("columns", {}).items()]
        if width:
            pairs = zip(files.matrices, ids, strict=True)
            parts.append(picked(stacked([read_matrix(*p, width) for p in pairs], 0), linked.rows))
        features = stacked(parts, axis=1)
    return linked.ids, View(linked.edges, features, np.ones(len(linked.ids), bool))


def _column(tables: list[Table], linked: Linked, name: str, encoder: Facts) -> FeatureMatrix:
    for table in tables:
        if plain(name) not in map(plain, table.names):
            raise GraphmillError(
                f"{table.file} lacks the column {name!r}, which the model was trained with. "
                "Add it, with empty cells where its value is unknown."
            )
    # Last comes a row of empty cells, which the nodes that only the edges name pick as row −1.
    pieces = [*tables, tables[0].take(np.array([-1]))]
    return stacked([from_facts(encoder)(piece[name]) for piece in pieces], axis=0)[linked.rows]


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
