"""Numbering the nodes of a static graph, and resolving each edge's endpoints to those numbers."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..io.edge_tables import endpoint_columns
from ..io.ids import NO_IDS, id_order, index_of, sorted_unique
from ..io.table import Column, quoted
from ..logs import get_logger
from .dataset import Dataset
from .keys import check_unknown_keys, is_null_key, unique_ids

log = get_logger(__name__)


class NodeIndex(NamedTuple):
    """The n nodes of one type: those of any stored graph, and then the others sorted by id.

    `rows` (n,) has each node's row in the concatenated node tables, or −1 if none lists it.
    """

    ids: pa.LargeStringArray
    rows: np.ndarray


class Endpoints(NamedTuple):
    """An edge table's two id columns, and each row's node numbers within their types, or −1."""

    columns: tuple[str, str]
    sources: np.ndarray
    destinations: np.ndarray

    @property
    def resolved(self) -> np.ndarray:
        """The mask of the rows whose two endpoints exist. The others are dropped."""
        return (self.sources >= 0) & (self.destinations >= 0)


class Numbering(NamedTuple):
    """The nodes by type, the endpoints of each edge table, and counts of added and dropped rows."""

    nodes: dict[str, NodeIndex]
    endpoints: list[Endpoints]
    cleaning_counts: dict[str, int]


def number_nodes(
    dataset: Dataset, base_ids: Mapping[str, pa.Array], implicit_types: Collection[str]
) -> Numbering:
    """Number the nodes of a data set, after the `base_ids` that each type already has.

    The `implicit_types` have no node table, so every id that an edge names is one of their nodes.
    A null such as `NULL` or `NA` is a missing id, unless a node table or the base lists it.
    """
    id_columns = defaultdict(list)
    for node_table in dataset.nodes:
        id_columns[node_table.type].append(node_table.table[node_table.settings.id])
    table_ids = {name: unique_ids(columns) for name, columns in id_columns.items()}
    types = [
        *base_ids,
        *table_ids,
        *(name for data in dataset.edges for name in data.settings.types),
    ]
    bases = {name: base_ids.get(name, NO_IDS) for name in types}
    nodes = {name: _index(base, table_ids.get(name, NO_IDS)) for name, base in bases.items()}

    endpoint_pairs = []
    matches = []
    cleaning_counts = Counter[str]()
    null_counts = Counter[tuple[str, str]]()
    edge_only_ids = {name: [NO_IDS] for name in nodes}
    for data in dataset.edges:
        settings = data.settings
        # The known ids help to find unnamed endpoint columns, but only if both are of one type.
        known_ids = nodes[settings.source_type].ids if len(set(settings.types)) == 1 else NO_IDS
        is_implicit = settings.source_type in implicit_types
        endpoint_pairs.append(
            columns := endpoint_columns(data.table, settings, known_ids, is_implicit)
        )
        matches.append(_match(columns, [nodes[name].ids for name in settings.types]))
        unknown = []
        has_null = np.zeros(len(data.table), bool)
        for column, indices, name in zip(columns, matches[-1], settings.types, strict=True):
            is_added = name in implicit_types or settings.unknown_nodes == "add"
            is_null = (indices < 0) & is_null_key(column.distinct)
            is_new = (indices < 0) & ~is_null
            edge_only_ids[name] += [column.distinct.filter(is_new)] if is_added else []
            unknown.append((is_new & (not is_added))[column.factorised.codes])
            for code in np.flatnonzero(is_null):
                has_null |= (mask := column.factorised.codes == code)
                null_counts[column.title, column.distinct[code].as_py()] += int(mask.sum())
        cleaning_counts["edges_without_an_id"] += int(has_null.sum())
        id_locations = [
            _describe(id_columns[name], len(bases[name]) > 0) for name in settings.types
        ]
        check_unknown_keys(columns, unknown, id_locations, settings.unknown_nodes, "edge")

    for (title, cell), count in null_counts.items():
        spelling = f"{quoted(cell)}, which no node table lists as an id" if cell else "no id"
        log.warning("%s: %s rows have %s. They make no edge.", title, f"{count:,}", spelling)
    added_ids = {
        name: sorted_unique(pa.concat_arrays(parts)) for name, parts in edge_only_ids.items()
    }
    for name in (name for name in added_ids if len(added_ids[name])):
        nodes[name] = _index(bases[name], table_ids.get(name, NO_IDS), added_ids[name])
        cleaning_counts["added_nodes"] += 0 if name in implicit_types else len(added_ids[name])

    endpoints = []
    for data, columns, match in zip(dataset.edges, endpoint_pairs, matches, strict=True):
        if any(len(added_ids[name]) for name in data.settings.types):
            match = _match(columns, [nodes[name].ids for name in data.settings.types])
        numbers = (indices[c.factorised.codes] for c, indices in zip(columns, match, strict=True))
        endpoints.append(Endpoints((columns[0].name, columns[1].name), *numbers))
        cleaning_counts["dropped_edges"] += int((~endpoints[-1].resolved).sum())
    cleaning_counts["dropped_edges"] -= cleaning_counts["edges_without_an_id"]
    return Numbering(nodes, endpoints, dict(+cleaning_counts))


def _index(base: pa.Array, table_ids: pa.Array, added_ids: pa.Array = NO_IDS) -> NodeIndex:
    in_base = index_of(table_ids, base)
    new_rows = np.flatnonzero(in_base < 0)
    new_ids = pa.concat_arrays([table_ids.take(new_rows), added_ids])
    order = id_order(new_ids)
    rows = np.r_[np.full(len(base), -1), np.r_[new_rows, np.full(len(added_ids), -1)][order]]
    rows[in_base[in_base >= 0]] = np.flatnonzero(in_base >= 0)
    return NodeIndex(pa.concat_arrays([base, new_ids.take(order)]), rows)


def _match(columns: Sequence[Column], ids: Sequence[pa.Array]) -> list[np.ndarray]:
    """Look up each column's distinct keys among its ids."""
    return [index_of(column.distinct, known) for column, known in zip(columns, ids, strict=True)]


def _describe(id_columns: Sequence[Column], has_base: bool) -> str:
    """Say where a type's ids are listed, for a message."""
    locations = [column.title for column in id_columns[:1]]
    locations += ["the stored graph"] if has_base else []
    return " or in ".join(locations) or "any node table"
