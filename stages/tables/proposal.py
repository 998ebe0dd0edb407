"""Guessing what each column of two tables is for. A guess never overrides what the user said."""

from typing import Any

import numpy as np

from graphmill.errors import GraphmillError
from graphmill.graph.record import Role
from graphmill.settings.tables import EdgeTable, Kind, NodeTable, settings_from
from graphmill.tables.ends import (
    WEIGHT,
    called,
    edge_ends,
    evident_ends,
    read_edges,
    share_among,
    with_header,
)
from graphmill.tables.features import feature_kinds
from graphmill.tables.files import read_table
from graphmill.tables.labels import ANY_ROLE, FEW_CLASSES, ROLE_NAMES, looks_measured
from graphmill.tables.numbers import numbers, spells_numbers
from graphmill.tables.suspects import is_unique
from graphmill.tables.table import Column, Table

ID = r"id|node( ?id)?|name|key|index"
ID_LIKE = r"(.* )?(id|key|index|uuid|no|number)"
# A positive label whose largest values are this many times its median is learned as a logarithm.
HEAVY_TAIL = 10


class Proposal:
    """The settings of both files, with the columns of each that are `left_out` and `unused`."""

    def __init__(self, node_path: str, edge_path: str, given: dict[str, Any]) -> None:
        labels = given["label"] if isinstance(given["label"], list) else [given["label"]]
        node_file = settings_from(NodeTable, given, path=node_path)
        # --no-header is about the node table. An edge list shows for itself whether it has one.
        numbered = str(given.get("source", "")).isdecimal() or str(given.get("weight")).isdecimal()
        edge_file = settings_from(
            EdgeTable, given, path=edge_path, header=False if numbered else None
        )
        self.nodes = nodes = read_table(node_file, labels)
        labels = [nodes.find(name) for name in labels]

        if "id" in given:
            id_column = nodes.find(given["id"])
        else:
            id_column = _id_column(nodes, labels, edge_file)
        ids = nodes[id_column].cells
        edge_file = with_header(edge_file, ids)
        self.edges = edges = read_edges(edge_file, ids)
        ends = [given["source"], given["target"]] if "source" in given else edge_ends(edges, ids)
        ends = [edges.find(name) for name in ends]
        others = [name for name in edges.names if name and name not in ends]
        weight = next(
            iter([given["weight"]] if "weight" in given else called(WEIGHT, others)), None
        )
        weight = weight and edges.find(weight)
        self.unused = [name for name in others if name != weight]

        chosen = {"id": id_column, "label": labels if labels[1:] else labels[0]}
        chosen |= _label_keys(nodes[labels[0]], node_file)
        split = given.get("split") or _split_column(nodes, [id_column, *labels])
        node_file = node_file.model_copy(update=chosen | {"split": split and nodes.find(split)})
        self.kinds, self.left_out = feature_kinds(nodes, node_file), []
        if node_file.features is None:
            self.left_out = [n for n, kind in self.kinds.items() if _names_rows(nodes[n], kind)]
        features = [
            name for name in nodes.names if name in self.kinds and name not in self.left_out
        ]
        self.node_file = node_file.model_copy(update={"features": features})
        self.edge_file = edge_file.model_copy(
            update={"source": ends[0], "target": ends[1], "weight": weight}
        )


def _id_column(nodes: Table, labels: list[str], edge_file: EdgeTable) -> str:
    """The column in which the edges find most of their ends."""
    names = [name for name in nodes.names if name and name not in labels]
    cells = {name: nodes[name].cells for name in names}
    distinct = {name: len(column.unique()) for name, column in cells.items()}
    # Not only the unique ones, so that a repeated id is reported as that.
    candidates = [name for name in names if 2 * distinct[name] >= len(nodes)]
    edges = read_table(edge_file.model_copy(update={"header": edge_file.header is not False}))
    stated = [edge_file.source, edge_file.target] if edge_file.source else evident_ends(edges)
    ends = [edges[str(name)] for name in stated or dict.fromkeys(filter(None, edges.names))]

    def fit(name: str) -> tuple[float, int, bool]:
        shares = sorted(share_among(column, cells[name]) for column in ends)
        return round(sum(shares[-2:]), 2), distinct[name], bool(called(ID, [name]))

    ranked = sorted(((fit(name), name) for name in candidates), reverse=True)
    if ranked and (ranked[0][0][0] > 0.5 or ranked[0][0][2] or not ranked[1:]):
        tied = [name for score, name in ranked if score == ranked[0][0]]
        if len(tied) == 1:
            return tied[0]
    if len(named := called("id", names)) == 1:
        return named[0]
    raise GraphmillError(
        f"{nodes.file}: cannot tell which column holds the ids that {edges.file} uses. Name it "
        f"with --id. Its columns: {', '.join(filter(None, nodes.names))}."
    )


def _label_keys(label: Column, given: NodeTable) -> dict[str, Any]:
    kind, known = given.labels_are(), label.cells.filter(~label.empty)
    if kind == "classification" and not given.label_kind:
        if label.matches(r".*\|.*").mean() > 0.01:
            return {"label_kind": "multilabel", "separator": "|"}
        fractions = spells_numbers(label) and label.matches(r".*[.,]\d*[1-9].*").any()
        varied = len(known.unique()) > min(FEW_CLASSES, len(known) / 2)
        kind = "regression" if looks_measured(label) or (fractions and varied) else kind
    if kind != "regression" or not len(known):
        return {"label_kind": kind}
    values = numbers(label, "Correct it, or empty it if the label is unknown.")
    least, median, high = np.nanquantile(values, [0, 0.5, 0.99])
    return {"label_kind": kind, "logarithm": bool(least > 0 and high > HEAVY_TAIL * median)}


def _split_column(nodes: Table, taken: list[str]) -> str | None:
    """One that mostly names roles. A stray value in it is then reported, and not learned from."""
    found = [
        name
        for name in nodes.names
        if name and name not in taken
        if nodes[name].matches(ROLE_NAMES[Role.TRAIN]).any()
        if nodes[name].matches(ANY_ROLE).mean() > 0.8
    ]
    if found[1:]:
        raise GraphmillError(
            f"{nodes.file}: each of {', '.join(found)} looks like a split. Choose one with --split."
        )
    return found[0] if found else None


def _names_rows(column: Column, kind: Kind) -> bool:
    """Unique numbers and names may still say something, unless they are called an id."""
    codes = kind == "category" or (kind == "text" and not column.matches(".* .*").any())
    return is_unique(column, kind) and (codes or bool(called(ID_LIKE, [column.name])))
