"""Guessing what each column of two tables is for. A guess never overrides what the user said."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..data.bipartite import check_one_type
from ..data.dataset import EdgeSource, NodeSource, node_source
from ..data.features import other_columns, why_no_feature
from ..data.labels import (
    ANY_ROLE,
    FEW_CLASSES,
    ROLE_NAMES,
    holds_lists,
    label_columns,
    looks_measured,
    without_gaps,
)
from ..data.suspects import counts_rows, is_unique
from ..encoders.kinds import kind_of
from ..errors import GraphmillError
from ..graph.record import Role
from ..io.ends import named_ends, read_edges
from ..io.files import read_table
from ..io.ids import as_integers, places
from ..io.numbers import numbers, spells_numbers
from ..io.table import ITEM_SEPARATOR, Column, Table, quoted
from ..io.vocabulary import ID_LIKE, RELATION, WEIGHT, called
from ..settings.tables import EdgeTable, Kind, NodeTable, settings_from
from .direction import has_direction
from .id_column import choose_id, id_candidates, possible_ids

# A positive label whose largest values are this many times its median is learned as a logarithm.
HEAVY_TAIL = 10
# A table is mirrored if this share of its pairs has the same total weight in both directions.
MIRRORED = 0.9
# A column with more values is taken for the relation only if the user says so.
FEW_RELATIONS = 100
# Numbers that often stand for an unknown label.
SENTINEL = r"-1|-9+"


class Proposal(NamedTuple):
    """Both tables with their settings.

    kinds:    of the feature columns, in the table's order
    left_out: the node columns that are no features, each with the reason
    unused:   the edge columns that nothing reads
    """

    nodes: NodeSource
    edges: EdgeSource
    kinds: dict[str, Kind]
    left_out: dict[str, str]
    unused: list[str]


def propose(node_path: str, edge_path: str, given: dict[str, Any]) -> Proposal:
    """`given` has the keys of `nodes` and `edges` that the user has set, and `edge_sheet`."""
    node_file = settings_from(NodeTable, given, path=node_path)
    # --no-header is about the node table. An edge list shows for itself whether it has one.
    edge_keys = {"header": None, "sheet": given.get("edge_sheet"), "missing": None}
    edge_file = settings_from(EdgeTable, given, path=edge_path, **edge_keys)
    nodes = read_table(node_file, label_columns(node_file))
    if not len(nodes):
        raise GraphmillError(f"{nodes.file} has no rows below its header.")
    labels = [nodes.find(name) for name in label_columns(node_file)]
    if "id" in given:
        ids = nodes[given["id"]]
        edges = read_edges(edge_file, ids.cells)
    else:
        candidates = id_candidates(nodes, labels)
        edges = read_edges(edge_file, possible_ids(candidates))
        ids = nodes[choose_id(nodes, candidates, edges, edge_file)]
    edge_source = edges_of_one_type(edge_file, edges, ids.cells, ids.name, "directed" not in given)
    found = {"id": ids.name, "label": labels if labels[1:] else labels[0], **read_as(nodes)}
    node_file, nodes, matrix = node_source(node_file.model_copy(update=found), nodes, [edge_source])

    split = node_file.split or split_column(nodes, [ids.name, *labels])
    found = label_keys(nodes[labels[0]], node_file) | {"split": split and nodes.find(split)}
    node_file = node_file.model_copy(update=found)
    kinds, left_out = feature_columns(nodes, node_file)
    node_file = node_file.model_copy(update={"features": list(kinds)})
    edge_file = edge_source.settings
    used = (edge_file.source, edge_file.target, *edge_file.further_columns)
    unused = [name for name in edges.named if name not in used]
    return Proposal(NodeSource(node_file, nodes, matrix), edge_source, kinds, left_out, unused)


def read_as(table: Table) -> dict[str, Any]:
    return {"header": table.header, "encoding": table.encoding, "sheet": table.sheet}


def edges_of_one_type(
    file: EdgeTable, table: Table, ids: pa.Array, id_name: str | None, guess_direction: bool
) -> EdgeSource:
    """`id_name` is the column of the `ids` in the node table, if there is one."""
    source, target = map(table.find, named_ends(table, file, ids))
    others = [name for name in table.named if name not in (source, target)]
    weights = [table.find(file.weight)] if file.weight else called(WEIGHT, others)
    found = {
        "source": source,
        "target": target,
        "weight": weights[0] if weights else None,
        "relation": table.find(file.relation) if file.relation else _relation_column(table, others),
        "directed": table.directed if guess_direction else file.directed,
    }
    file = file.model_copy(update=found | read_as(table))
    check_one_type(file, table, ids, id_name)
    if file.directed or not _is_mirrored(table, file):
        file = file.model_copy(update={"repeats": file.repeats or "sum"})
        if guess_direction and not file.directed:
            ends = np.array([places(table[end].cells, ids) for end in (source, target)])
            sources, targets = ends[:, (ends >= 0).all(axis=0)]
            directed = has_direction(sources, targets, len(ids))
            file = file.model_copy(update={"directed": directed})
    return EdgeSource(file, table)


def _relation_column(table: Table, names: list[str]) -> str | None:
    """One that is called so, and has a few values and no gap."""
    columns = (table[name] for name in called(RELATION, names))
    filled = (column for column in columns if not (column.is_nested or column.empty.any()))
    return next((c.name for c in filled if 1 < len(c.cells.unique()) <= FEW_RELATIONS), None)


def _is_mirrored(table: Table, file: EdgeTable) -> bool:
    """Whether the table lists its edges in both directions."""
    weights = numbers(table[file.weight], "Correct it.") if file.weight else np.ones(len(table))
    sources = table[file.source or ""].cells
    targets = table[file.target or ""].cells
    rows = pa.table({"u": as_integers(sources), "v": as_integers(targets), "weight": weights})
    rows = rows.filter(compute.field("u") != compute.field("v"))
    pairs = rows.group_by(["u", "v"], use_threads=False).aggregate([("weight", "sum")])
    both = pairs.join(pairs, ["u", "v"], ["v", "u"], "inner", right_suffix="_back")
    equal = np.isclose(both["weight_sum"].to_numpy(), both["weight_sum_back"].to_numpy(), atol=0)
    return len(pairs) > 0 and equal.sum() >= MIRRORED * len(pairs)


def label_keys(written: Column, given: NodeTable) -> dict[str, Any]:
    label = without_gaps(written, given.missing)
    known = label.cells.filter(~label.empty)
    kind = given.labels_are()
    if kind == "classification" and not given.label_kind:
        if holds_lists(label) or label.matches(rf".*\{ITEM_SEPARATOR}.*").mean() > 0.01:
            return {"label_kind": "multilabel", "separator": ITEM_SEPARATOR}
        fractions = spells_numbers(label) and label.matches(r".*[.,]\d*[1-9].*").any()
        varied = len(known.unique()) > min(FEW_CLASSES, len(known) / 2)
        kind = "regression" if looks_measured(label) or (fractions and varied) else kind
    if kind != "multilabel" and given.missing is None:
        _ask_about_sentinel(label)
    if kind != "regression" or not len(known):
        return {"label_kind": kind}
    values = numbers(label, "Correct it, or empty it if the label is unknown.")
    if np.isnan(values).all() or "logarithm" in given.model_fields_set:
        return {"label_kind": kind}
    least, median, high = np.nanquantile(values, [0, 0.5, 0.99])
    return {"label_kind": kind, "logarithm": bool(least > 0 and high > HEAVY_TAIL * median)}


def _ask_about_sentinel(label: Column) -> None:
    """-1 beside 0, 1 and 2 may be a gap. Beside 1 alone it is a class."""
    distinct = as_integers(label.cells.filter(~label.empty)).unique().to_pylist()
    negative = [value for value in distinct if value.startswith("-")]
    if len(distinct) > 2 and len(negative) == 1 and re.fullmatch(SENTINEL, negative[0]):
        raise GraphmillError(
            f"{label.title}: {quoted(negative[0])} is the only negative label, and may stand for "
            f"an unknown one. If it does, pass --missing={negative[0]}. If it is a label like the "
            "others, pass --missing=NA."
        )


def split_column(nodes: Table, taken: list[str]) -> str | None:
    """One that mostly names roles. A stray value in it is then reported, and not learned from."""
    columns = (nodes[name] for name in nodes.named if name not in taken)
    found = [
        column.name
        for column in columns
        if not (column.is_nested or column.is_list or column.is_numeric)
        if column.matches(ROLE_NAMES[Role.TRAIN]).any()
        if without_gaps(column, None).matches(ANY_ROLE).mean() > 0.8
    ]
    if found[1:]:
        raise GraphmillError(
            f"{nodes.file}: each of {', '.join(found)} looks like a split. Choose one with --split."
        )
    return found[0] if found else None


def feature_columns(nodes: Table, file: NodeTable) -> tuple[dict[str, Kind], dict[str, str]]:
    """The kinds of the features, and the reason for each column that is left out."""
    stated = {nodes.find(name): kind for name, kind in file.kinds.items()}
    if file.features is not None:
        names = map(nodes.find, file.features)
        return {name: stated.get(name) or kind_of(nodes[name]) for name in names}, {}
    kinds = {}
    left_out = {}
    for name in other_columns(nodes, file):
        column = nodes[name]
        if reason := why_no_feature(column):
            left_out[name] = reason
            continue
        kind = stated.get(name) or kind_of(column)
        if names_rows(column, kind):
            left_out[name] = "is unique per row"
        else:
            kinds[name] = kind
    return kinds, left_out


def names_rows(column: Column, kind: Kind) -> bool:
    """Unique numbers and names may still say something, unless they are called an id."""
    if not is_unique(column, kind):
        return False
    codes = kind == "category" or (kind == "text" and not column.matches(".* .*").any())
    return codes or counts_rows(column) or bool(called(ID_LIKE, [column.name]))
