"""Checks of an artifact's shapes and indices, because the kernels do not check bounds.

Each check raises a `ValueError`. None reads feature values, so that those can stay on disk.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

Arrays = Mapping[str, np.ndarray]
Metadata = Mapping[str, Any]

EDGE_COLUMNS = ("values", "weights", "times", "labels", "features")
# All other arrays of a transform have one row per node or per non-zero.
NOT_PER_NODE = ("indptr", "indices", "levels", "basis")


def validate(kind: str, arrays: Arrays, metadata: Metadata) -> None:
    """Check an artifact's arrays against its own metadata."""
    checks = {"graph": _check_graph, "model": _check_model, "hag": _check_hag}
    checks.get(kind, _check_transform)(arrays, metadata)


def check_transform_matches(arrays: Arrays, nodes: int) -> None:
    """Check that a transform's output was made for a graph of that many nodes."""
    if "indptr" in arrays:
        aggregation_nodes = arrays["levels"][-2] if "levels" in arrays else 0
        _check_rows(arrays, "indptr", nodes + aggregation_nodes + 1)
        return
    for name in arrays.keys() - NOT_PER_NODE:
        _check_rows(arrays, name, nodes)


def check_split_matches(arrays: Arrays, metadata: Metadata, nodes: int, nonzeros: int) -> None:
    """Check that a split was made for a graph with that many nodes and non-zeros."""
    for name in arrays:
        group, _, last = name.rpartition("/")
        if last in ("nodes", "owners", "horizons") or (
            name == "targets" and metadata["of"] in ("nodes", "times")
        ):
            _check_rows(arrays, name, nodes)
        elif last == "edges":
            _check_rows(arrays, name, nonzeros)
        elif last in ("pairs", "history"):
            _check_range(arrays, name, 0, nodes)
        elif group.startswith("views/"):
            _check_rows(arrays, name, int(arrays[f"{group}/edges"].sum()))
        elif last == "indptr" and not group.startswith("refitted/"):
            _check_csr(arrays, f"{group}/", nodes, nodes)
    for draw, types in enumerate(metadata.get("refitted", [])):
        for table in types.values():
            _check_matrix(arrays, f"refitted/{draw}/{table['number']}/", None, table["features"])
    if "roles" in arrays and arrays["roles"].shape[1:] != arrays["targets"].shape[:1]:
        raise ValueError("roles and targets differ in length")


def _check_rows(arrays: Arrays, name: str, count: int) -> None:
    if len(arrays[name]) != count:
        raise ValueError(f"{name} has {len(arrays[name]):,} rows instead of {count:,}")


def _check_range(arrays: Arrays, name: str, low: int, stop: int) -> None:
    array = arrays[name]
    if array.size and (array.dtype.kind != "i" or array.min() < low or array.max() >= stop):
        raise ValueError(f"{name} has a value outside {low} to {stop - 1:,}")


def _check_offsets(arrays: Arrays, name: str, rows: int, last: int, sliced: bool = False) -> None:
    _check_rows(arrays, name, rows + 1)
    _check_range(arrays, name, 0, last + 1)
    offsets = arrays[name]
    ends_match = sliced or (offsets[0], offsets[-1]) == (0, last)
    if offsets.shape != (rows + 1,) or not ends_match or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"{name} does not ascend from 0 to {last:,}")


def _check_csr(arrays: Arrays, group: str, rows: int, columns: int) -> None:
    _check_offsets(arrays, f"{group}indptr", rows, nonzeros := arrays[f"{group}indices"].size)
    _check_rows(arrays, f"{group}indices", nonzeros)
    _check_range(arrays, f"{group}indices", 0, columns)
    for name in arrays.keys() & {group + column for column in EDGE_COLUMNS}:
        _check_rows(arrays, name, nonzeros)


def _check_matrix(arrays: Arrays, group: str, rows: int | None, columns: int) -> None:
    if (dense := arrays.get(f"{group}dense")) is None:
        rows = len(arrays[f"{group}indptr"]) - 1 if rows is None else rows
        _check_csr(arrays, group, rows, columns)
    elif dense.shape != (len(dense) if rows is None else rows, columns):
        raise ValueError(f"{group}dense has the shape {dense.shape}")


def _check_texts(arrays: Arrays, group: str, count: int) -> None:
    _check_offsets(arrays, f"{group}offsets", count, len(arrays[f"{group}utf8"]), sliced=True)


def _check_table(arrays: Arrays, group: str, metadata: Metadata) -> None:
    """Check the ids, features and labels of a node type, or of a collection's graphs."""
    _check_texts(arrays, f"{group}ids/", metadata["count"])
    _check_matrix(arrays, f"{group}features/", metadata["count"], metadata["features"])
    _check_rows(arrays, f"{group}labels", metadata["count"])
    if metadata["classes"] is not None:
        is_multilabel = arrays[f"{group}labels"].ndim == 2
        _check_range(arrays, f"{group}labels", -1, 2 if is_multilabel else len(metadata["classes"]))


def _check_foreign_keys(
    arrays: Arrays, group: str, metadata: Metadata, tables: list[Metadata]
) -> None:
    """Check the foreign keys and the timestamps of a database table."""
    for number, (_, parent) in enumerate(metadata.get("links", [])):
        (count,) = (table["count"] for table in tables if table["name"] == parent)
        _check_rows(arrays, f"{group}links/{number}", metadata["count"])
        _check_range(arrays, f"{group}links/{number}", -1, count)
    if f"{group}times" in arrays:
        _check_rows(arrays, f"{group}times", metadata["count"])


def _check_events(arrays: Arrays, group: str, nodes: int, classes: list[str] | None) -> None:
    for name in (name for name in arrays if name.startswith(group)):
        _check_rows(arrays, name, len(arrays[f"{group}sources"]))
        if name.endswith(("sources", "destinations")):
            _check_range(arrays, name, 0, nodes)
        elif name.endswith("labels") and classes is not None:
            _check_range(arrays, name, -1, len(classes))


def _check_graph(arrays: Arrays, metadata: Metadata) -> None:
    nodes = sum(node_type["count"] for node_type in metadata["node_types"])
    for number, node_type in enumerate(metadata["node_types"]):
        _check_table(arrays, f"nodes/{number}/", node_type)
        _check_foreign_keys(arrays, f"nodes/{number}/", node_type, metadata["node_types"])
    for number, relation in enumerate(metadata["relations"]):
        _check_csr(arrays, f"relations/{number}/", nodes, nodes)
        _check_events(arrays, f"relations/{number}/events/", nodes, relation["classes"])
    if metadata.get("graphs"):
        _check_table(arrays, "graphs/", metadata["graphs"])
        _check_rows(arrays, "graphs/owners", nodes)
        _check_range(arrays, "graphs/owners", 0, metadata["graphs"]["count"])


def _check_model(arrays: Arrays, metadata: Metadata) -> None:
    for name in (name for name in arrays if name.endswith("ids/offsets")):
        _check_texts(arrays, name.removesuffix("offsets"), len(arrays[name]) - 1)
    if isinstance(metadata["graph"], Mapping):  # format 1 has a path here
        group = "graph/"
        graph = {name[len(group) :]: a for name, a in arrays.items() if name.startswith(group)}
        _check_graph(graph, metadata["graph"])
    if metadata.get("served"):
        _check_range(arrays, "served/history", 0, len(arrays["served/ids/offsets"]) - 1)
        for number, columns in enumerate(metadata["served"]["columns"]):
            _check_matrix(arrays, f"served/factors/{number}/", None, columns)


def _check_transform(arrays: Arrays, metadata: Metadata) -> None:
    if "indptr" in arrays:
        _check_csr(arrays, "", rows := len(arrays["indptr"]) - 1, rows)
    for name in arrays.keys() & {"parts", "nodes"}:
        _check_range(arrays, name, -1, len(arrays[name]))


def _check_hag(arrays: Arrays, metadata: Metadata) -> None:
    _check_transform(arrays, metadata)
    indptr = arrays["indptr"]
    levels = arrays["levels"]
    _check_offsets(arrays, "levels", max(1, len(levels) - 1), len(indptr) - 1)
    nodes = levels[-1] - levels[-2]
    for first, last in pairwise(levels):
        name = f"the level from row {first}"
        level = {name: arrays["indices"][indptr[first] : indptr[last]]}
        _check_range(level, name, 0, nodes + first)
