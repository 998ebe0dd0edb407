"""Data sets in a user's own files: tables, a benchmark's folder layout, or a saved graph."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..datasets.catalogue import CatalogueEntry
from ..io.digests import sha256_of, size_of
from ..settings.tables import COLUMN_SPLIT, DEFAULT_METRICS, EdgeTable, LabelledTable, NodeTable
from ..settings.targets import DerivedTargets, TargetTable
from ..settings.task import Level, capabilities
from . import linked_tables
from .document import Document, KeyPath, entries_at
from .linked_tables import TablesByPath, Targets, label_level
from .study_file import DatasetEntry

# Reading a larger file would need more memory than the machines that Graphmill is meant for have.
LARGEST_FILE = 2**38

Labelled = TypeVar("Labelled", bound=LabelledTable)


class UserFiles:
    """Validates a data set of the user's, and describes it as the catalogue would.

    `task` is the name of the task that the study gives it, if any. `catalogue_entry` fills in
    `digests` and `has_ambiguous_task`, which `Problem` documents.
    """

    def __init__(
        self, document: Document, where: KeyPath, dataset: DatasetEntry, task: str | None
    ) -> None:
        self._document = document
        self._where = where
        self._dataset = dataset
        self._task = task
        self.digests: dict[str, str] = {}
        self.has_ambiguous_task = False

    def catalogue_entry(self) -> CatalogueEntry:
        dataset = self._dataset
        if dataset.options:
            self._document.refuse((*self._where, "options"), "`options` goes with `from` only.")
        formats = {"ogb": self._ogb, "tu": self._tu, "graph6": self._graph6, "graph": self._saved}
        described = (read(name) for key, read in formats.items() if (name := getattr(dataset, key)))
        keys = next(described, None) or self._tables()
        default_split = {"folds": 10} if label_level(keys.get("task")) is Level.GRAPH else "random"
        split = next(iter(keys.get("official", {})), default_split)
        return CatalogueEntry(credit="", licence="", split=split, **keys)

    def _tables(self) -> dict[str, Any]:
        document, dataset = self._document, self._dataset
        tables: TablesByPath = {
            where: read(where, values)
            for key, read in (("nodes", self._node_table), ("edges", self._edge_table))
            for where, values in entries_at((*self._where, key), getattr(dataset, key) or [])
        }
        nodes = [table for table in tables.values() if isinstance(table, NodeTable)]
        edges = [table for table in tables.values() if isinstance(table, EdgeTable)]
        linked_tables.check_foreign_keys(document, tables)
        targets = self._targets()
        linked_tables.check_connected(document, self._where, tables, targets)
        graphs = self._graph_table(nodes, edges)

        files = [*tables.values(), *(t for t in (graphs, targets) if isinstance(t, LabelledTable))]
        names = dict.fromkeys(Path(table.path).name for table in files)
        options = {"nodes": list(map(vars, nodes)), "edges": list(map(vars, edges))}
        keys = {"description": f"From {' and '.join(names)}.", "reader": "tables"}
        if linked_tables.is_forecast(dataset, self._task, tables):
            keys |= linked_tables.forecast_keys(document, self._where, self._task, tables, targets)
            return keys | {"options": options | {"targets": targets, "forecast": True}}
        self.has_ambiguous_task = linked_tables.is_ambiguous(dataset, self._task, tables)

        examples: Sequence[LabelledTable] = [graphs] if graphs else nodes
        label_kind = next((t.resolved_label_kind() for t in examples if t.label), "classification")
        edge_task = "edge" if any(table.label for table in edges) else "link"
        task = "graph" if graphs else "node" if any(table.label for table in nodes) else edge_task
        ranks = bool(capabilities(self._task or task).ranks)
        return keys | {
            "options": options | {"graphs": graphs and vars(graphs), "texts": ranks},
            "official": {COLUMN_SPLIT: 1} if any(table.split for table in examples) else {},
            "task": task,
            "metric": DEFAULT_METRICS[label_kind],
            "edge_labels": next((t.label_kind for t in edges if t.label_kind), "classification"),
            "weighted": any(table.weight or table.repeats == "sum" for table in edges),
        }

    def _node_table(self, where: KeyPath, values: object) -> NodeTable:
        table = self._document.validate(NodeTable, values, where)
        updates: dict[str, Any] = {
            key: self._add_table(name, (*where, key))
            for key in ("path", "feature_file", "encoders_from")
            if (name := getattr(table, key))
        }
        if label_level(self._task) is not Level.PAIR and not self._dataset.graphs:
            updates |= self._label_kind_from_metric(table)
        if (self._dataset.inductive or table.graph) and table.featureless == "auto":
            updates["featureless"] = "structure"
        return table.model_copy(update=updates)

    def _edge_table(self, where: KeyPath, values: object) -> EdgeTable:
        table = self._document.validate(EdgeTable, values, where)
        updates = {"path": self._add_table(table.path, (*where, "path"))}
        if self._dataset.metric == "r2" and table.label and not table.label_kind:
            updates["label_kind"] = "regression"
        return table.model_copy(update=updates)

    def _label_table(self, model: type[Labelled], key: str) -> Labelled:
        """Validate the table under `targets` or `graphs`."""
        where = (*self._where, key)
        table = self._document.validate(model, getattr(self._dataset, key), where)
        if not table.label:
            self._document.refuse(where, "the key 'label' is missing.")
        path = self._add_table(table.path, (*where, "path"))
        return table.model_copy(update={"path": path} | self._label_kind_from_metric(table))

    def _targets(self) -> Targets:
        if (values := self._dataset.targets) is None:
            return None
        if isinstance(values, dict) and values.keys() & {"path", "label"}:
            return self._label_table(TargetTable, "targets")
        return self._document.validate(DerivedTargets, values, (*self._where, "targets"))

    def _graph_table(self, nodes: list[NodeTable], edges: list[EdgeTable]) -> LabelledTable | None:
        """Validate the tables of a collection of graphs, and return its table of labels, if any."""
        refuse, where = self._document.refuse, self._where
        if not any(table.graph for table in nodes):
            if self._dataset.graphs or any(table.graph for table in edges):
                refuse((*where, "nodes"), "name the nodes' column of graph ids with `graph`.")
            return None
        has_two_tables = len(nodes) == len(edges) == 1
        if not has_two_tables or nodes[0].links or edges[0].source_type != edges[0].target_type:
            refuse(where, "a collection has one node table, one edge table and one type.")
        if edges[0].relation:
            message = "a collection has one relation. List the column under `features`."
            refuse((*where, "edges", "relation"), message)
        if edges[0].unknown_nodes == "add":
            refuse((*where, "edges", "unknown_nodes"), "an added node would be in no graph.")
        return self._label_table(LabelledTable, "graphs") if self._dataset.graphs else None

    def _label_kind_from_metric(self, table: LabelledTable) -> dict[str, Any]:
        """Return the update by which the metric `r2` makes a regression of unspecified labels."""
        is_open = not table.label_kind and table.resolved_label_kind() == "classification"
        return {"label_kind": "regression"} if self._dataset.metric == "r2" and is_open else {}

    def _ogb(self, name: str) -> dict[str, Any]:
        folder = _resolve_path(self._document, name)
        where = (*self._where, "ogb")
        for required in ("edge", "num-node-list", "node-label"):
            self._add_file(f"{name}/raw/{required}.csv.gz", where)
        for path in (*folder.glob("raw/node-feat.csv.gz"), *folder.glob("split/*/*.gz")):
            self._add_file(str(path.absolute()), where)
        splits = sorted(path.parent.name for path in folder.glob("split/*/train.csv.gz"))
        featureless = "structure" if self._dataset.inductive else "auto"
        return {
            "description": f"From the folder {folder.absolute().name}, in OGB's layout.",
            "reader": "ogb",
            "options": {"folder": str(folder), "featureless": featureless},
            "official": dict.fromkeys(splits, 1),
        }

    def _tu(self, name: str) -> dict[str, Any]:
        folder = _resolve_path(self._document, name)
        where = (*self._where, "tu")
        files = sorted(folder.glob("*_*.txt"))
        edges, indicators, classes, attributes = (
            sum(path.name.endswith(f"_{part}.txt") for path in files)
            for part in ("A", "graph_indicator", "graph_labels", "graph_attributes")
        )
        if {edges, indicators, classes or attributes} != {1}:
            self._document.refuse(
                where,
                f"the folder {folder} needs one each of NAME_A.txt, NAME_graph_indicator.txt and "
                "NAME_graph_labels.txt, or for regression NAME_graph_attributes.txt.",
            )
        for path in files:
            self._add_file(str(path.absolute()), where)
        return {
            "description": f"From the folder {folder.absolute().name}, in TU's layout.",
            "reader": "tu",
            "task": "graph",
            "metric": "accuracy" if classes else "r2",
        }

    def _graph6(self, name: str) -> dict[str, Any]:
        path = self._add_file(name, (*self._where, "graph6"))
        return {"description": f"From {Path(path).name}.", "reader": "graph6", "task": "separate"}

    def _saved(self, name: str) -> dict[str, Any]:
        # Imported here, because planning is otherwise quicker without h5py.
        from ..storage.graphs import read_graph

        graph = read_graph(path := self._add_file(name, (*self._where, "graph")))
        return {
            "description": f"From {Path(path).name}.",
            "reader": "saved",
            "task": "node" if graph.nodes.labelled.any() else "link",
            "official": {name: len(roles) for name, roles in graph.nodes.splits.items()},
            "metric": DEFAULT_METRICS[graph.nodes.label_kind],
            "weighted": graph.edges.weights is not None,
        }

    def _add_table(self, name: str, where: KeyPath) -> str:
        """Record the digest of a source in memory or of a file, and return its key in `digests`."""
        if name not in self._document.sources:
            return self._add_file(name, where)
        self.digests[name] = self._document.sources[name].fingerprint
        return name

    def _add_file(self, name: str, where: KeyPath) -> str:
        path, self.digests[path] = locate_file(self._document, where, name)
        # SQLite keeps the latest changes in a write-ahead log until it moves them to the database.
        if Path(log := f"{path}-wal").is_file() and Path(log).stat().st_size:
            self.digests[log] = sha256_of(log)
        return path


def _resolve_path(document: Document, name: str) -> Path:
    """Resolve a study's path. It stays relative inside the working folder, which can then move."""
    base = document.path.parent if document.path else Path.cwd()
    path = Path(os.path.realpath(base)) / Path(name).expanduser()
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def locate_file(document: Document, where: KeyPath, name: str) -> tuple[str, str]:
    """Return the path and the sha256 of the file that a study names at `where`."""
    path = str(_resolve_path(document, name))
    try:
        if (size := size_of(path)) > LARGEST_FILE:
            limit = f"the limit is {LARGEST_FILE / 2**30:,.0f} GiB"
            document.refuse(where, f"{path} has {size / 2**30:,.0f} GiB; {limit}.")
        return path, sha256_of(path)
    except OSError as error:
        hint = " Paths are relative to the study." if document.path else ""
        document.refuse(where, f"cannot read {path}: {error.strerror}.{hint}")
