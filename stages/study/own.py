"""Data sets in a user's own files: tables, a folder in OGB's layout, or a saved graph."""

import hashlib
import os
from pathlib import Path
from typing import Any

from graphmill.datasets.catalogue import Entry
from graphmill.study.document import Document, Place
from graphmill.study.schema import DatasetEntry
from graphmill.study.tables import COLUMN_SPLIT, EdgeTable, NodeTable

METRICS = {"classification": "accuracy", "multilabel": "micro_f1", "regression": "r2"}
# Reading a larger file would take more memory than any machine that this is meant for has.
LARGEST_FILE = 2**38


class OwnFiles:
    """Describes one data set as the catalogue would. `digests` has the sha256 of each file."""

    def __init__(self, document: Document, place: Place, given: DatasetEntry) -> None:
        self._document, self._place, self._given = document, place, given
        self.digests: dict[str, str] = {}

    def entry(self) -> Entry:
        given = self._given
        if given.options:
            self._document.refuse((*self._place, "options"), "`options` goes with `from` only.")
        keys = (
            self._ogb(given.ogb) if given.ogb else self._saved() if given.graph else self._tables()
        )
        official = keys.get("official", {})
        return Entry(credit="", licence="", split=next(iter(official), "random"), **keys)

    def _tables(self) -> dict[str, Any]:
        node_places, edge_places = self._places("nodes"), self._places("edges")
        nodes = [self._node_table(*given) for given in node_places]
        edges = [self._edge_table(*given) for given in edge_places]
        ends = {name for table in edges for name in (table.source_type, table.target_type)}
        for (place, _), table in zip(node_places, nodes, strict=True):
            if table.type not in ends:
                self._document.refuse(
                    place,
                    f"no edge table has '{table.type}' as its `source_type` or `target_type`. They "
                    f"have: {', '.join(sorted(ends))}.",
                )
        for places, names in (
            (node_places, [table.type for table in nodes]),
            (edge_places, [table.relation for table in edges]),
        ):
            for number, name in enumerate(names):
                if name in names[:number]:
                    problem = f"two tables are of the type '{name}'. Give each a `type` of its own."
                    self._document.refuse(places[number][0], problem)
        labelled, rated = ([t for t in tables if t.label] for tables in (nodes, edges))
        files = [Path(table.path).name for table in (*nodes, *edges)]
        return {
            "description": f"From {' and '.join(files)}.",
            "reader": "tables",
            "options": {"nodes": list(map(vars, nodes)), "edges": list(map(vars, edges))},
            "official": {COLUMN_SPLIT: 1} if any(table.split for table in nodes) else {},
            "task": "node" if labelled else "edge" if rated else "link",
            "metric": METRICS[next((t.labels_are() for t in nodes if t.label), "classification")],
            "edge_labels": next((t.label_kind for t in edges if t.label_kind), "classification"),
            "weighted": any(table.weight for table in edges),
        }

    def _places(self, key: str) -> list[tuple[Place, object]]:
        """The tables under a key, which holds one, a list of them or none."""
        given, place = getattr(self._given, key), (*self._place, key)
        if isinstance(given, list):
            return [((*place, number), table) for number, table in enumerate(given)]
        return [(place, given)] if given else []

    def _node_table(self, place: Place, values: object) -> NodeTable:
        table = self._document.validate(NodeTable, values, place)
        settled: dict[str, Any] = {
            key: self._file(name, (*place, key))
            for key in ("path", "feature_file", "encoders_from")
            if (name := getattr(table, key))
        }
        plain = not table.label_kind and table.labels_are() == "classification"
        if self._given.metric == "r2" and plain and self._task() != "edge":
            settled["label_kind"] = "regression"
        if self._given.inductive and table.featureless == "auto":
            settled["featureless"] = "structure"
        return table.model_copy(update=settled)

    def _edge_table(self, place: Place, values: object) -> EdgeTable:
        table = self._document.validate(EdgeTable, values, place)
        settled = {"path": self._file(table.path, (*place, "path"))}
        if self._given.metric == "r2" and table.label and not table.label_kind:
            settled["label_kind"] = "regression"
        return table.model_copy(update=settled)

    def _task(self) -> object:
        task = self._given.task
        return task.get("name") if isinstance(task, dict) else task

    def _ogb(self, name: str) -> dict[str, Any]:
        folder, place = _located(self._document, name), (*self._place, "ogb")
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

    def _saved(self) -> dict[str, Any]:
        # Here, because planning is otherwise quicker without h5py.
        from graphmill.graph.store import read_graph

        graph = read_graph(path := self._file(str(self._given.graph), (*self._place, "graph")))
        return {
            "description": f"From {Path(path).name}.",
            "reader": "saved",
            "task": "node" if graph.nodes.labelled.any() else "link",
            "official": {name: len(roles) for name, roles in graph.nodes.splits.items()},
            "metric": METRICS[graph.nodes.label_kind],
            "weighted": graph.edges.weights is not None,
        }

    def _file(self, name: str, place: Place) -> str:
        path, digest = located_file(self._document, place, name)
        self.digests[path] = digest
        return path


def _located(document: Document, name: str) -> str:
    """Relative to the working folder if it lies there, so that the folder can be moved."""
    path = Path(os.path.realpath(document.path.parent)) / Path(name).expanduser()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def located_file(document: Document, place: Place, name: str) -> tuple[str, str]:
    """The path and the sha256 of a file that a study names at `place`."""
    path = _located(document, name)
    try:
        if (size := Path(path).stat().st_size) > LARGEST_FILE:
            limit = f"the limit is {LARGEST_FILE / 2**30:,.0f} GiB"
            document.refuse(place, f"{path} has {size / 2**30:,.0f} GiB; {limit}.")
        with Path(path).open("rb") as file:
            return path, hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        document.refuse(
            place, f"cannot read {path}: {error.strerror}. Paths are relative to the study."
        )
