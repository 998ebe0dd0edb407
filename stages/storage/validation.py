"""What an artifact must satisfy before a kernel, which checks no bounds, may read it.

Each check raises a `ValueError`. Feature values are never read, so that they can stay on disk.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

Arrays = Mapping[str, np.ndarray]
Metadata = Mapping[str, Any]

EDGE_COLUMNS = ("values", "weights", "times", "labels", "features")
# Of the preprocessing, all other arrays have a row for each node or each entry.
NOT_BY_NODE = ("indptr", "indices", "levels", "basis")


def validate(kind: str, arrays: Arrays, metadata: Metadata) -> None:
    """Check an artifact's arrays against its own metadata."""
    _CHECKS.get(kind, _preprocessing)(arrays, metadata)


def check_transform_matches(arrays: Arrays, nodes: int) -> None:
    """Check that a transform's output was made for a graph of that many nodes."""
    if "indptr" in arrays:
        inner = arrays["levels"][-2] if "levels" in arrays else 0
        _rows(arrays, "indptr", nodes + inner + 1)
        return
    for name in arrays.keys() - NOT_BY_NODE:
        _rows(arrays, name, nodes)


def check_split_matches(arrays: Arrays, metadata: Metadata, nodes: int, entries: int) -> None:
    """Check that a split was made for a graph of that size."""
    for name in arrays:
        group, _, last = name.rpartition("/")
        if last in ("nodes", "owners", "horizons") or (
            name == "targets" and metadata["of"] in ("nodes", "times")
        ):
            _rows(arrays, name, nodes)
        elif last == "edges":
            _rows(arrays, name, entries)
        elif last in ("pairs", "history"):
            _within(arrays, name, 0, nodes)
        elif group.startswith("views/"):
            _rows(arrays, name, int(arrays[f"{group}/edges"].sum()))
        elif group.startswith("refitted/"):
            continue
        elif last == "indptr":
            _csr(arrays, f"{group}/", nodes, nodes)
    for draw, types in enumerate(metadata.get("refitted", [])):
        for refitted in types.values():
            _matrix(arrays, f"refitted/{draw}/{refitted['number']}/", None, refitted["features"])
    if "roles" in arrays and arrays["roles"].shape[1:] != arrays["targets"].shape[:1]:
        raise ValueError("roles and targets differ in length")


def _rows(arrays: Arrays, name: str, count: int) -> None:
    if len(arrays[name]) != count:
        raise ValueError(f"{name} has {len(arrays[name]):,} rows in place of {count:,}")


def _within(arrays: Arrays, name: str, low: int, stop: int) -> None:
    array = arrays[name]
    if array.size and (array.dtype.kind != "i" or array.min() < low or array.max() >= stop):
        raise ValueError(f"{name} has a value outside {low} to {stop - 1:,}")


def _offsets(arrays: Arrays, name: str, rows: int, last: int, first: int | None = 0) -> None:
    _rows(arrays, name, rows + 1)
    _within(arrays, name, 0, last + 1)
    offsets = arrays[name]
    whole = first is None or (offsets[0], offsets[-1]) == (first, last)
    if offsets.shape != (rows + 1,) or not whole or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"{name} does not ascend from 0 to {last:,}")


def _csr(arrays: Arrays, group: str, rows: int, columns: int) -> None:
    _offsets(arrays, f"{group}indptr", rows, entries := arrays[f"{group}indices"].size)
    _rows(arrays, f"{group}indices", entries)
    _within(arrays, f"{group}indices", 0, columns)
    for name in arrays.keys() & {group + column for column in EDGE_COLUMNS}:
        _rows(arrays, name, entries)


def _matrix(arrays: Arrays, group: str, rows: int | None, columns: int) -> None:
    if (dense := arrays.get(f"{group}dense")) is None:
        _csr(arrays, group, len(arrays[f"{group}indptr"]) - 1 if rows is None else rows, columns)
    elif dense.shape != (len(dense) if rows is None else rows, columns):
        raise ValueError(f"{group}dense has the shape {dense.shape}")


def _texts(arrays: Arrays, group: str, count: int) -> None:
    _offsets(arrays, f"{group}offsets", count, len(arrays[f"{group}utf8"]), None)


def _table(arrays: Arrays, group: str, metadata: Metadata) -> None:
    """Of nodes, or of a collection's graphs."""
    _texts(arrays, f"{group}ids/", metadata["count"])
    _matrix(arrays, f"{group}features/", metadata["count"], metadata["features"])
    _rows(arrays, f"{group}labels", metadata["count"])
    if metadata["classes"] is not None:
        sets = arrays[f"{group}labels"].ndim == 2
        _within(arrays, f"{group}labels", -1, 2 if sets else len(metadata["classes"]))


def _links(arrays: Arrays, group: str, metadata: Metadata, tables: list[Metadata]) -> None:
    """The foreign keys and the times of a database's table."""
    for number, (_, target) in enumerate(metadata.get("links", [])):
        (count,) = (table["count"] for table in tables if table["name"] == target)
        _rows(arrays, f"{group}links/{number}", metadata["count"])
        _within(arrays, f"{group}links/{number}", -1, count)
    if f"{group}times" in arrays:
        _rows(arrays, f"{group}times", metadata["count"])


def _events(arrays: Arrays, group: str, nodes: int, classes: list[str] | None) -> None:
    for name in (name for name in arrays if name.startswith(group)):
        _rows(arrays, name, len(arrays[f"{group}sources"]))
        if name.endswith(("sources", "destinations")):
            _within(arrays, name, 0, nodes)
        elif name.endswith("labels") and classes is not None:
            _within(arrays, name, -1, len(classes))


def _graph(arrays: Arrays, metadata: Metadata) -> None:
    nodes = sum(node_type["count"] for node_type in metadata["node_types"])
    for number, node_type in enumerate(metadata["node_types"]):
        _table(arrays, f"nodes/{number}/", node_type)
        _links(arrays, f"nodes/{number}/", node_type, metadata["node_types"])
    for number, relation in enumerate(metadata["relations"]):
        _csr(arrays, f"relations/{number}/", nodes, nodes)
        _events(arrays, f"relations/{number}/events/", nodes, relation["classes"])
    if metadata.get("graphs"):
        _table(arrays, "graphs/", metadata["graphs"])
        _rows(arrays, "graphs/owners", nodes)
        _within(arrays, "graphs/owners", 0, metadata["graphs"]["count"])


def _model(arrays: Arrays, metadata: Metadata) -> None:
    for name in (name for name in arrays if name.endswith("ids/offsets")):
        _texts(arrays, name.removesuffix("offsets"), len(arrays[name]) - 1)
    if isinstance(metadata["graph"], Mapping):  # format 1 has a path here
        group = "graph/"
        graph = {name[len(group) :]: a for name, a in arrays.items() if name.startswith(group)}
        _graph(graph, metadata["graph"])
    if metadata.get("served"):
        _within(arrays, "served/history", 0, len(arrays["served/ids/offsets"]) - 1)
        for number, columns in enumerate(metadata["served"]["columns"]):
            _matrix(arrays, f"served/factors/{number}/", None, columns)


def _preprocessing(arrays: Arrays, metadata: Metadata) -> None:
    if "indptr" in arrays:
        _csr(arrays, "", rows := len(arrays["indptr"]) - 1, rows)
    for name in arrays.keys() & {"parts", "nodes"}:
        _within(arrays, name, -1, len(arrays[name]))


def _hag(arrays: Arrays, metadata: Metadata) -> None:
    _preprocessing(arrays, metadata)
    indptr = arrays["indptr"]
    levels = arrays["levels"]
    _offsets(arrays, "levels", max(1, len(levels) - 1), len(indptr) - 1)
    nodes = levels[-1] - levels[-2]
    for first, last in pairwise(levels):
        read = {f"the level from row {first}": arrays["indices"][indptr[first] : indptr[last]]}
        _within(read, next(iter(read)), 0, nodes + first)


_CHECKS: dict[str, Callable[[Arrays, Metadata], None]] = {
    "graph": _graph,
    "model": _model,
    "hag": _hag,
}
