"""A collection in the text files of TUDataset (Morris et al. 2020), zipped or not."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
from pydantic import Field

from ...errors import GraphmillError
from ...graph.build import build_graph, build_nodes
from ...graph.collection import collected
from ...graph.featureless import with_stand_in
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    attributes: bool = Field(
        default=True, description="Read the attributes of nodes and edges, beside their labels."
    )


class _Files:
    """The files NAME_<part>.txt, each a table of numbers."""

    def __init__(self, files: list[Path]) -> None:
        if files[0].suffix == ".zip":
            with ZipFile(files[0]) as archive:
                self._contents = {name: archive.read(name) for name in archive.namelist()}
        else:
            self._contents = {str(path): path.read_bytes() for path in files}

    def table(self, part: str, kind: type, rows: int | None = None) -> np.ndarray:
        """(rows, columns), with no columns if there is no such file."""
        for name in filter(lambda name: name.endswith(f"_{part}.txt"), self._contents):
            try:
                table: np.ndarray = np.loadtxt(
                    self._contents[name].splitlines(), kind, delimiter=",", ndmin=2
                )
            except ValueError as error:
                raise GraphmillError(f"{name}: {error}") from error
            if rows not in (None, len(table)):
                raise GraphmillError(f"{name} has {len(table):,} rows, and needs {rows:,}.")
            if not np.isfinite(table).all():
                raise GraphmillError(f"{name} holds a number that is not finite.")
            return table
        return np.empty((rows or 0, 0))

    def features(self, of: str, rows: int, attributes: bool) -> np.ndarray:
        """The labels one-hot, and the attributes standardised."""
        parts = [c[:, None] == np.unique(c) for c in self.table(f"{of}_labels", int, rows).T]
        values = self.table(f"{of}_attributes", float, rows) if attributes else np.empty((rows, 0))
        scaled = (values - values.mean(0)) / np.where(values.std(0) > 0, values.std(0), 1)
        return np.hstack([*parts, scaled]).astype(np.float32)


def read(settings: Settings, files: list[Path]) -> Graph:
    found = _Files(files)
    ids, graph_index = np.unique(found.table("graph_indicator", int)[:, 0], return_inverse=True)
    if (pairs := found.table("A", int) - 1).shape[1] != 2:
        raise GraphmillError("The file of edges, NAME_A.txt, needs two node numbers in each row.")
    x = found.features("node", len(graph_index), settings.attributes)
    of_edges = found.features("edge", len(pairs), settings.attributes)
    graph = build_graph(
        pairs[:, 0],
        pairs[:, 1],
        x,
        np.full(len(x), -1),
        (),
        ids=1 + np.arange(len(x)),
        edge_features=of_edges if of_edges.size else None,
    )

    none = np.empty((len(ids), 0))
    if (labels := found.table("graph_labels", int, len(ids))).size:
        classes, numbers = np.unique(labels[:, 0], return_inverse=True)
        graphs = build_nodes(none, numbers, classes.tolist(), ids=ids)
    else:
        graphs = build_nodes(
            none, found.table("graph_attributes", float, len(ids))[:, 0], None, ids=ids
        )
    return collected(with_stand_in(graph, "structure"), graphs, graph_index)
