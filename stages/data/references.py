"""Resolving foreign keys that refer to an alternate key: a unique column other than the id."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..graph.record import Nodes
from ..io.arrays import full_match, text
from ..io.ids import build_index, index_of
from ..io.table import Column
from .keys import check_unique, denotes_no_row, is_null_key
from .tables import NodeData

# The column of ids among the alternate keys. It cannot collide, because column names are stripped.
ID = " id"


def alternate_keys(
    nodes: Sequence[NodeData], trained: Mapping[str, Nodes] = {}
) -> dict[str, pa.Table]:
    """Return, by type, the ids beside the columns that `references` name. New rows come first."""
    referring = [data.settings for data in nodes]
    referring += filter(None, (stored.encoding.table for stored in trained.values()))
    columns: dict[str, set[str]] = {}
    for settings in referring:
        for key, column in settings.references.items():
            columns.setdefault(settings.links[key], set()).add(column)
    tables = {}
    for name, names in columns.items():
        parts = [_key_table(data, sorted(names)) for data in nodes if data.type == name]
        if name in trained and (stored := trained[name].alternate_keys) is not None:
            for column in names:
                for chunk in stored[column].chunks:
                    build_index(chunk, owner=stored)
            parts.append(stored)
        if not parts:
            raise GraphmillError(f"`references` names a column of {name}, which has no table.")
        tables[name] = pa.concat_tables(parts)
    return tables


def _key_table(data: NodeData, names: list[str]) -> pa.Table:
    keys = {name: check_unique(data.table[name]).cells for name in names}
    return pa.table({ID: data.table[data.settings.id].cells} | keys)


def with_resolved_references(
    nodes: Sequence[NodeData], trained: Mapping[str, Nodes] = {}
) -> list[NodeData]:
    """Translate each foreign key that has `references` to the ids of the rows that it refers to."""
    tables = alternate_keys(nodes, trained)
    resolved = []
    for data in nodes:
        columns = {
            data.table.find(key): _as_ids(data.table[key], name, tables[data.settings.links[key]])
            for key, name in data.settings.references.items()
        }
        resolved.append(replace(data, resolved_keys=columns))
    return resolved


def _is_code(key: str, referenced: str, parent: pa.Table) -> bool:
    """Check whether a spelling of null is one row's code, as `NA` is Namibia's among countries."""
    codes = parent[referenced].combine_chunks()
    if not (key.isalpha() and key.isupper() and key != "NULL"):
        return False
    is_unique = len(parent[ID].filter(compute.equal(codes, text(key))).unique()) == 1
    return is_unique and bool(full_match(codes, f"[a-z]{{{len(key)}}}").mean() > 0.5)


def _as_ids(column: Column, referenced: str, parent: pa.Table) -> pa.Array:
    keys, codes = column.factorised
    rows = index_of(keys, parent[referenced])
    for index in np.flatnonzero(is_null_key(keys) & (rows >= 0)):
        if not _is_code(keys[index].as_py(), referenced, parent):
            rows[index] = -1
    # An unknown key gets a prefix, so that it cannot be taken for the id of another row.
    unknown = compute.binary_join_element_wise(text(referenced), keys, text("="))
    unmatched = compute.if_else(denotes_no_row(keys), text(""), unknown)
    ids = []
    for chunk in parent[ID].chunks:  # Arrow's `take` would concatenate them.
        ids.append(chunk.take(pa.array(rows, mask=(rows < 0) | (rows >= len(chunk)))))
        rows = rows - len(chunk)
    return compute.coalesce(*ids, unmatched).take(codes)
