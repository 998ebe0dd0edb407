"""Data sets in a user's own files: tables, a benchmark's layout, or a saved graph."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..datasets.catalogue import CatalogueEntry
from ..io.digests import sha256_of, size_of
from ..settings.tables import COLUMN_SPLIT, EdgeTable, LabelledTable, NodeTable
from ..settings.targets import DerivedTargets, TargetTable
from .document import Document, KeyPath
from .linked_tables import Placed, check_links, forecast_keys, is_forecast
from .schema import DatasetEntry

DEFAULT_METRICS = {"classification": "accuracy", "multilabel": "micro_f1", "regression": "r2"}
# Reading a larger file would take more memory than any machine that this is meant for has.
LARGEST_FILE = 2**38


class UserFiles:
    """Describes one data set as the catalogue would. `digests` has the sha256 of each file.

    `prefers_time` says that a model of the study would rather have a forecast.
    """

    def __init__(
        self, document: Document, place: KeyPath, given: DatasetEntry, prefers_time: bool
    ) -> None:
        self._prefers_time = prefers_time
        self._document = document
        self._place = place
        self._given = given
        self.digests: dict[str, str] = {}

    def entry(self) -> CatalogueEntry:
        given = self._given
        if given.options:
            self._document.refuse((*self._place, "options"), "`options` goes with `from` only.")
        formats = {"ogb": self._ogb, "tu": self._tu, "graph6": self._graph6, "graph": self._saved}
        named = (read(name) for key, read in formats.items() if (name := getattr(given, key)))
        keys = next(named, None) or self._tables()
        usual = {"folds": 10} if keys.get("task") == "graph" else "random"
        return CatalogueEntry(
            credit="", licence="", split=next(iter(keys.get("official", {})), usual), **keys
        )

    def _tables(self) -> dict[str, Any]:
        node_places = self._places("nodes")
        edge_places = self._places("edges")
        nodes = [self._node_table(*given) for given in node_places]
        edges = [self._edge_table(*given) for given in edge_places]
        places = [place for place, _ in (*node_places, *edge_places)]
        tables: list[NodeTable | EdgeTable] = [*nodes, *edges]
        placed = list(map(Placed, places, tables))
        check_links(self._document, placed)
        targets = self._targets()
        self._check_joined(placed, targets)
        graphs = self._graph_table(nodes, edges)

        files = [*tables, *(t for t in (graphs, targets) if isinstance(t, LabelledTable))]
        names = dict.fromkeys(Path(table.path).name for table in files)
        options = {"nodes": list(map(vars, nodes)), "edges": list(map(vars, edges))}
        keys = {"description": f"From {' and '.join(names)}.", "reader": "tables"}
        if is_forecast(self._given, self._task(), tables, self._prefers_time):
            keys |= forecast_keys(self._document, self._place, self._task(), placed, targets)
            return keys | {"options": options | {"targets": targets, "forecast": True}}

        judged: Sequence[LabelledTable] = [graphs] if graphs else nodes
        labelled = any(t.label for t in nodes)
        rated = any(t.label for t in edges)
        task = "graph" if graphs else "node" if labelled else "edge" if rated else "link"
        lists = (self._task() or task) in ("link", "recommend")
        return keys | {
            "options": options | {"graphs": graphs and vars(graphs), "texts": lists},
            "official": {COLUMN_SPLIT: 1} if any(table.split for table in judged) else {},
            "task": task,
            "metric": DEFAULT_METRICS[
                next((t.labels_are() for t in judged if t.label), "classification")
            ],
            "edge_labels": next((t.label_kind for t in edges if t.label_kind), "classification"),
            "weighted": any(table.weight or table.repeats == "sum" for table in edges),
        }

    def _check_joined(
        self, placed: list[Placed], targets: TargetTable | DerivedTargets | None
    ) -> None:
        """Each table has a type of its own, and an edge or a link joins each node table."""
        refuse = self._document.refuse
        ends = {targets.type} if targets else set()
        names = set()
        for place, table in placed:
            if isinstance(table, EdgeTable):
                ends |= {table.source_type, table.target_type}
            elif table.links:
                ends |= {table.type, *table.links.values()}
            name = table.name if isinstance(table, EdgeTable) else table.type
            if (type(table), name) in names:
                refuse(
                    place, f"two tables are of the type '{name}'. Give each a `type` of its own."
                )
            names.add((type(table), name))
        if not ends:
            refuse(self._place, "give `edges`, or `links` among the `nodes`.")
        for place, table in placed:
            if isinstance(table, NodeTable) and table.type not in ends:
                refuse(
                    place,
                    f"no edge table has '{table.type}' as its `source_type` or `target_type`, and "
                    f"no link joins it. They have: {', '.join(sorted(ends))}.",
                )

    def _targets(self) -> TargetTable | DerivedTargets | None:
        given = self._given.targets
        place = (*self._place, "targets")
        if given is None:
            return None
        if not isinstance(given, dict) or not given.keys() & {"path", "label"}:
            return self._document.validate(DerivedTargets, given, place)
        table = self._document.validate(TargetTable, given, place)
        located = {"path": self._table_file(table.path, (*place, "path"))}
        return table.model_copy(update=located | self._label_kind_from_metric(table))

    def _graph_table(self, nodes: list[NodeTable], edges: list[EdgeTable]) -> LabelledTable | None:
        """The table of a collection's labels, once the other two are seen to suit a collection."""
        refuse = self._document.refuse
        place = (*self._place, "graphs")
        if not any(table.graph for table in nodes):
            if self._given.graphs or any(table.graph for table in edges):
                refuse((*self._place, "nodes"), "name the nodes' column of graph ids with `graph`.")
            return None
        if (
            len(nodes) > 1
            or len(edges) != 1
            or nodes[0].links
            or edges[0].source_type != edges[0].target_type
        ):
            refuse(self._place, "a collection has one node table, one edge table and one type.")
        if edges[0].relation:
            problem = "a collection has one relation. List the column under `features`."
            refuse((*self._place, "edges", "relation"), problem)
        if edges[0].unknown_nodes == "add":
            refuse((*self._place, "edges", "unknown_nodes"), "an added node would be in no graph.")
        if not self._given.graphs:
            return None
        table = self._document.validate(LabelledTable, self._given.graphs, place)
        if not table.label:
            refuse(place, "the key 'label' is missing.")
        return table.model_copy(
            update={"path": self._table_file(table.path, (*place, "path"))}
            | self._label_kind_from_metric(table)
        )

    def _label_kind_from_metric(self, table: LabelledTable) -> dict[str, Any]:
        """What the metric `r2` implies of labels whose kind is not given."""
        plain = not table.label_kind and table.labels_are() == "classification"
        return {"label_kind": "regression"} if self._given.metric == "r2" and plain else {}

    def _places(self, key: str) -> list[tuple[KeyPath, object]]:
        """The tables under a key, which holds one, a list of them or none."""
        given = getattr(self._given, key)
        place = (*self._place, key)
        if isinstance(given, list):
            return [((*place, number), table) for number, table in enumerate(given)]
        return [(place, given)] if given else []

    def _node_table(self, place: KeyPath, values: object) -> NodeTable:
        table = self._document.validate(NodeTable, values, place)
        settled: dict[str, Any] = {
            key: self._table_file(name, (*place, key))
            for key in ("path", "feature_file", "encoders_from")
            if (name := getattr(table, key))
        }
        if self._task() != "edge" and not self._given.graphs:
            settled |= self._label_kind_from_metric(table)
        if (self._given.inductive or table.graph) and table.featureless == "auto":
            settled["featureless"] = "structure"
        return table.model_copy(update=settled)

    def _edge_table(self, place: KeyPath, values: object) -> EdgeTable:
        table = self._document.validate(EdgeTable, values, place)
        settled = {"path": self._table_file(table.path, (*place, "path"))}
        if self._given.metric == "r2" and table.label and not table.label_kind:
            settled["label_kind"] = "regression"
        return table.model_copy(update=settled)

    def _task(self) -> object:
        task = self._given.task
        return task.get("name") if isinstance(task, dict) else task

    def _ogb(self, name: str) -> dict[str, Any]:
        folder = _located(self._document, name)
        place = (*self._place, "ogb")
        for required in ("edge", "num-node-list", "node-label"):
            self._file(f"{name}/raw/{required}.csv.gz", place)
        splits = sorted(path.parent.name for path in Path(folder).glob("split/*/train.csv.gz"))
        for path in (
            *Path(folder).glob("raw/node-feat.csv.gz"),
            *Path(folder).glob("split/*/*.gz"),
        ):
            self._file(str(path.absolute()), place)
        return {
            "description": f"From the folder {Path(folder).absolute().name}, in OGB's layout.",
            "reader": "ogb",
            "options": {
                "folder": folder,
                "featureless": "structure" if self._given.inductive else "auto",
            },
            "official": dict.fromkeys(splits, 1),
        }

    def _tu(self, name: str) -> dict[str, Any]:
        folder = Path(_located(self._document, name))
        place = (*self._place, "tu")
        files = sorted(folder.glob("*_*.txt"))

        def count(part: str) -> int:
            return sum(path.name.endswith(f"_{part}.txt") for path in files)

        classes = count("graph_labels")
        if [count("A"), count("graph_indicator"), classes or count("graph_attributes")] != [
            1,
            1,
            1,
        ]:
            self._document.refuse(
                place,
                f"the folder {folder} needs one each of NAME_A.txt, NAME_graph_indicator.txt and "
                "NAME_graph_labels.txt, or for regression NAME_graph_attributes.txt.",
            )
        for path in files:
            self._file(str(path.absolute()), place)
        return {
            "description": f"From the folder {folder.absolute().name}, in TU's layout.",
            "reader": "tu",
            "task": "graph",
            "metric": "accuracy" if classes else "r2",
        }

    def _graph6(self, name: str) -> dict[str, Any]:
        path = self._file(name, (*self._place, "graph6"))
        return {"description": f"From {Path(path).name}.", "reader": "graph6", "task": "separate"}

    def _saved(self, name: str) -> dict[str, Any]:
        # Here, because planning is otherwise quicker without h5py.
        from ..storage.graphs import read_graph

        graph = read_graph(path := self._file(name, (*self._place, "graph")))
        return {
            "description": f"From {Path(path).name}.",
            "reader": "saved",
            "task": "node" if graph.nodes.labelled.any() else "link",
            "official": {name: len(roles) for name, roles in graph.nodes.splits.items()},
            "metric": DEFAULT_METRICS[graph.nodes.label_kind],
            "weighted": graph.edges.weights is not None,
        }

    def _table_file(self, name: str, place: KeyPath) -> str:
        if name not in self._document.sources:
            return self._file(name, place)
        self.digests[name] = self._document.sources[name].fingerprint
        return name

    def _file(self, name: str, place: KeyPath) -> str:
        path, digest = located_file(self._document, place, name)
        self.digests[path] = digest
        # SQLite keeps the latest changes in this file until they are moved to the database's own.
        if Path(log := f"{path}-wal").is_file() and Path(log).stat().st_size:
            self.digests[log] = sha256_of(log)
        return path


def _located(document: Document, name: str) -> str:
    """Relative to the working folder if it lies there, so that the folder can be moved."""
    base = document.path.parent if document.path else Path.cwd()
    path = Path(os.path.realpath(base)) / Path(name).expanduser()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def located_file(document: Document, place: KeyPath, name: str) -> tuple[str, str]:
    """The path and the sha256 of a file that a study names at `place`."""
    path = _located(document, name)
    try:
        if (size := size_of(path)) > LARGEST_FILE:
            limit = f"the limit is {LARGEST_FILE / 2**30:,.0f} GiB"
            document.refuse(place, f"{path} has {size / 2**30:,.0f} GiB; {limit}.")
        return path, sha256_of(path)
    except OSError as error:
        hint = " Paths are relative to the study." if document.path else ""
        document.refuse(place, f"cannot read {path}: {error.strerror}.{hint}")
