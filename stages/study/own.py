"""Data sets in a user's own files: two tables, a folder in OGB's layout, or a saved graph."""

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
        given, validate = self._given, self._document.validate
        nodes = validate(NodeTable, given.nodes, (*self._place, "nodes"))
        edges = validate(EdgeTable, given.edges, (*self._place, "edges"))
        settled: dict[str, Any] = {"path": self._file(nodes.path, "nodes", "path")}
        if nodes.feature_file:
            settled["feature_file"] = self._file(nodes.feature_file, "nodes", "feature_file")
        if given.metric == "r2" and not nodes.label_kind and nodes.labels_are() == "classification":
            settled["label_kind"] = "regression"
        if given.inductive and nodes.featureless == "auto":
            settled["featureless"] = "structure"
        nodes = nodes.model_copy(update=settled)
        edges = edges.model_copy(update={"path": self._file(edges.path, "edges", "path")})
        return {
            "description": f"From {Path(nodes.path).name} and {Path(edges.path).name}.",
            "reader": "tables",
            "options": {"nodes": nodes.model_dump(), "edges": edges.model_dump()},
            "official": {COLUMN_SPLIT: 1} if nodes.split else {},
            "metric": METRICS[nodes.labels_are()],
            "weighted": bool(edges.weight),
        }

    def _ogb(self, name: str) -> dict[str, Any]:
        folder = self._located(name)
        for required in ("edge", "num-node-list", "node-label"):
            self._file(f"{name}/raw/{required}.csv.gz", "ogb")
        splits = sorted(path.parent.name for path in Path(folder).glob("split/*/train.csv.gz"))
        for path in (
            *Path(folder).glob("raw/node-feat.csv.gz"),
            *Path(folder).glob("split/*/*.gz"),
        ):
            self._file(str(path.absolute()), "ogb")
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

        graph = read_graph(path := self._file(str(self._given.graph), "graph"))
        return {
            "description": f"From {Path(path).name}.",
            "reader": "saved",
            "official": {name: len(roles) for name, roles in graph.nodes.splits.items()},
            "metric": METRICS[graph.nodes.label_kind],
            "weighted": graph.edges.weights is not None,
        }

    def _located(self, name: str) -> str:
        """Relative to the working folder if it lies there, so that the folder can be moved."""
        path = Path(os.path.realpath(self._document.path.parent)) / Path(name).expanduser()
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

    def _file(self, name: str, *keys: str) -> str:
        path, place = self._located(name), (*self._place, *keys)
        try:
            if (size := Path(path).stat().st_size) > LARGEST_FILE:
                limit = f"the limit is {LARGEST_FILE / 2**30:,.0f} GiB"
                self._document.refuse(place, f"{path} has {size / 2**30:,.0f} GiB; {limit}.")
            with Path(path).open("rb") as file:
                self.digests[path] = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            self._document.refuse(
                place, f"cannot read {path}: {error.strerror}. Paths are relative to the study."
            )
        return path
