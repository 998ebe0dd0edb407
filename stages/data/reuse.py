"""Reading new tables as a model's own were read."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ..errors import GraphmillError
from ..graph.record import Encoding, Graph, Relation
from ..io.ends import read_edges
from ..io.ids import NO_IDS
from ..io.layout import plain
from ..io.table import TEXT, Column, Table
from ..settings.tables import EdgeTable, NodeTable, TableFile
from .dataset import EdgeSource, KnownNodes, NodeSource, read_sources, settings_like
from .edge_columns import end_columns
from .features import edge_features
from .relations import by_relation

# The keys of `nodes` and `edges` in which new tables may differ from the model's own.
FLAGS = (
    "id",
    "source",
    "target",
    "weight",
    "unknown_nodes",
    "encoding",
    "decimal",
    "date_format",
    "latest_year",
    "sheet",
    "edge_sheet",
    "quotes",
)

log = logging.getLogger(__name__)


class NewFiles(NamedTuple):
    """Each table is a path, or `TYPE=path`. Each node table that needs a matrix has one."""

    nodes: Sequence[str] = ()
    edges: Sequence[str] = ()
    matrices: Sequence[str] = ()


class Pairs(NamedTuple):
    """k pairs to score, with the (k, f) features of their own rows if the model reads any."""

    sources: Column
    targets: Column
    features: np.ndarray | None

    @property
    def ends(self) -> tuple[Column, Column]:
        return self.sources, self.targets


def typed_path(argument: str, types: Iterable[str]) -> tuple[str | None, str]:
    """The type and the path in `TYPE=path`. A file's own name may hold an equals sign."""
    for name in types:
        if argument.startswith(f"{name}=") and not Path(argument).exists():
            return name, argument.removeprefix(f"{name}=")
    return None, argument


def read_new_tables(
    trained: Graph, files: NewFiles, flags: Mapping[str, Any], needs_edge_features: bool
) -> tuple[list[NodeSource], list[EdgeSource]]:
    """`flags` are the keys of `nodes` and `edges` that differ from those of the model's study."""
    node_files = _node_files(trained, files, flags)
    edge_files = []
    for argument in files.edges:
        passing = [name for name, relation in trained.relations.items() if not relation.future]
        name, path = _chosen(argument, passing, _one_per_table(trained, passing), "--edges")
        relation = trained.relations[name]
        keys: dict[str, Any] = {
            "type": name,
            "source_type": relation.source,
            "target_type": relation.destination,
            "time": None,
            "features": list(relation.encoding.columns) if needs_edge_features else [],
        }
        if typed_path(argument, passing)[0]:  # the user has said which relation the rows are of
            keys["relation"] = None
        edge_files.append(
            settings_like(
                EdgeTable, relation.encoding.settings, for_edges(flags), path=path, **keys
            )
        )
    known = {
        name: KnownNodes(nodes.ids, nodes.encoding.matrix)
        for name, nodes in trained.node_types.items()
    }
    nodes, edges = read_sources(node_files, edge_files, known)
    for settings, table, _ in nodes:
        require_columns(table, trained.node_types[settings.type].encoding.columns)
    edges = [part for source in edges for part in _by_known_relation(source, trained)]
    encodings = [trained.relations[source.settings.name].encoding for source in edges]
    if needs_edge_features:
        for source, encoding in zip(edges, encodings, strict=True):
            require_columns(source.table, encoding.columns)
    return nodes, list(map(_with_known_columns, edges, encodings))


def read_pairs(
    path: str, relation: Relation, flags: Mapping[str, Any], ids: pa.Array, needs_features: bool
) -> Pairs:
    """The two ends are the columns that held them in training, if the table has those."""
    encoding = relation.encoding
    reading = TableFile.model_fields.keys() - {"header"}
    keys = {key: value for key, value in encoding.settings.items() if key in reading}
    file = settings_like(EdgeTable, keys, for_edges(flags), path=path, weight=None)
    table = read_edges(file, ids)
    if not len(table):
        raise GraphmillError(f"{path} has no rows below its header.")
    hints = ids if relation.source == relation.destination else NO_IDS
    sources, targets = end_columns(table, _with_trained_ends(file, table, encoding), hints)
    if not needs_features:
        return Pairs(sources, targets, None)
    content = table.content
    for name in lacking_columns(table, encoding.columns):
        log.warning("%s has no column %r, so the pairs are scored without its value.", path, name)
        content = content.append_column(name, pa.nulls(len(table), TEXT))
    return Pairs(
        sources, targets, edge_features([replace(table, content=content)], encoding.columns)
    )


def _one_per_table(trained: Graph, names: list[str]) -> list[str]:
    """Of the relations that one table's column named, the first stands for all."""
    tables: dict[str, str] = {}
    for name in names:
        relation = trained.relations[name]
        column = relation.encoding.settings.get("relation")
        tables.setdefault(
            str((column, relation.source, relation.destination) if column else name), name
        )
    return list(tables.values())


def _by_known_relation(source: EdgeSource, trained: Graph) -> list[EdgeSource]:
    settings, table = source
    if not settings.relation:
        return [source]
    column = table[settings.relation]
    unknown = ~np.asarray(compute.is_in(column.cells, pa.array(list(trained.relations), TEXT)))
    column.forbid(unknown, "is no relation that the model knows. Correct it, or remove the row.")
    settings = _with_trained_ends(settings, table, trained.relations[settings.name].encoding)
    return by_relation(EdgeSource(settings, table), NO_IDS)


def for_edges(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flag `sheet` is about the nodes."""
    return {"sheet" if key == "edge_sheet" else key: flags[key] for key in flags.keys() - {"sheet"}}


def _node_files(trained: Graph, files: NewFiles, flags: Mapping[str, Any]) -> list[NodeTable]:
    types = trained.node_types
    with_table = [name for name, nodes in types.items() if nodes.encoding.settings]
    chosen = [
        _chosen(file, list(types), with_table or list(types), "--nodes") for file in files.nodes
    ]
    widths = [types[name].encoding.matrix for name, _ in chosen]
    if len(files.matrices) != np.count_nonzero(widths):
        raise GraphmillError(
            f"The model was trained with a feature matrix of {max(widths):,} columns. Give one "
            "--feature-file for each --nodes."
            if any(widths)
            else "The model needs no feature file for these tables. Leave out --feature-file."
        )
    matrices = iter(files.matrices)
    return [
        settings_like(
            NodeTable,
            types[name].encoding.settings,
            flags,
            path=path,
            type=name,
            label=None,
            separator=None,
            time=None,
            features=list(types[name].encoding.columns),
            feature_file=next(matrices) if width else None,
        )
        for (name, path), width in zip(chosen, widths, strict=True)
    ]


def _chosen(argument: str, types: list[str], likely: list[str], flag: str) -> tuple[str, str]:
    """The type may go without saying where only one is `likely`."""
    name, path = typed_path(argument, types)
    if name is None and len(likely) > 1:
        raise GraphmillError(
            f"The model knows several types: {', '.join(types)}. Say which one {argument} holds, "
            f"as in {flag} {types[0]}=FILE."
        )
    if not Path(path).exists():
        raise GraphmillError(f"There is no file {path}.")
    return name or likely[0], path


def _with_known_columns(source: EdgeSource, encoding: Encoding) -> EdgeSource:
    """Also reads the time and the features where the table has them. They tell rows apart."""
    settings, table = source
    time = encoding.settings.get("time")
    further = {
        "time": time if time and not lacking_columns(table, [time]) else None,
        "features": [] if lacking_columns(table, encoding.columns) else list(encoding.columns),
    }
    settings = _with_trained_ends(settings, table, encoding)
    return EdgeSource(settings.model_copy(update=further), table)


def _with_trained_ends(file: EdgeTable, table: Table, encoding: Encoding) -> EdgeTable:
    settings = encoding.settings
    source, target = settings.get("ends") or (settings.get("source"), settings.get("target"))
    if file.source or not (source and target) or lacking_columns(table, [source, target]):
        return file
    return file.model_copy(update={"source": source, "target": target})


def require_columns(table: Table, names: Iterable[str]) -> None:
    if lacking := lacking_columns(table, names):
        raise GraphmillError(
            f"{table.file} lacks the column {lacking[0]!r}, which the model was trained with. "
            "Add it, with empty cells where its value is unknown."
        )


def lacking_columns(table: Table, names: Iterable[str]) -> list[str]:
    present = set(map(plain, table.names))
    return [name for name in names if plain(name) not in present]
