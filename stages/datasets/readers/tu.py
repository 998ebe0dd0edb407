"""A reader for TUDataset (Morris et al. 2020): text files NAME_<part>.txt, zipped or not."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
from pydantic import Field

from ...audit.exclusion import audited_arrays
from ...errors import GraphmillError
from ...graph.build import build_graph, build_nodes, make_collection
from ...graph.featureless import with_fallback_features
from ...graph.record import Graph
from ...settings.audit import AuditSettings


class Settings(AuditSettings):
    attributes: bool = Field(default=True, description="Also read continuous attributes.")


def read(settings: Settings, files: list[Path]) -> Graph:
    if files[0].suffix == ".zip":
        with ZipFile(files[0]) as archive:
            texts = {name: archive.read(name) for name in archive.namelist()}
    else:
        texts = {str(path): path.read_bytes() for path in files}
    ids, graph_index = np.unique(_parse(texts, "graph_indicator", int)[:, 0], return_inverse=True)
    if (pairs := _parse(texts, "A", int) - 1).shape[1] != 2:
        raise GraphmillError("The edge file, NAME_A.txt, needs two node ids in each row.")
    x = _features(texts, "node", len(graph_index), settings.attributes)
    edge_x = _features(texts, "edge", len(pairs), settings.attributes)
    graph = build_graph(
        pairs[:, 0],
        pairs[:, 1],
        x,
        np.full(len(x), -1),
        (),
        ids=1 + np.arange(len(x)),
        edge_features=edge_x if edge_x.size else None,
    )

    no_features = np.empty((len(ids), 0))
    if (values := _parse(texts, "graph_labels", int, len(ids))).size:
        classes, labels = np.unique(values[:, 0], return_inverse=True)
        graphs = build_nodes(no_features, labels, classes.tolist(), ids=ids)
    else:
        values = _parse(texts, "graph_attributes", float, len(ids))[:, 0]
        graphs = build_nodes(no_features, values, None, ids=ids)
    graph = make_collection(with_fallback_features(graph, "structure"), graphs, graph_index)
    return audited_arrays(graph, settings)


def _parse(texts: dict[str, bytes], part: str, dtype: type, n: int | None = None) -> np.ndarray:
    """Parse NAME_<part>.txt into n rows, which have no columns if the file is missing."""
    name = next((name for name in texts if name.endswith(f"_{part}.txt")), None)
    if name is None:
        return np.empty((n or 0, 0))
    try:
        matrix: np.ndarray = np.loadtxt(texts[name].splitlines(), dtype, delimiter=",", ndmin=2)
    except ValueError as error:
        raise GraphmillError(f"{name}: {error}") from error
    if n not in (None, len(matrix)):
        raise GraphmillError(f"{name} has {len(matrix):,} rows, and needs {n:,}.")
    if not np.isfinite(matrix).all():
        raise GraphmillError(f"{name} holds a number that is not finite.")
    return matrix


def _features(texts: dict[str, bytes], level: str, n: int, attributes: bool) -> np.ndarray:
    """Concatenate the one-hot labels and the standardised attributes of n nodes or edges."""
    one_hot = [c[:, None] == np.unique(c) for c in _parse(texts, f"{level}_labels", int, n).T]
    values = _parse(texts, f"{level}_attributes", float, n) if attributes else np.empty((n, 0))
    scaled = (values - values.mean(0)) / np.where(values.std(0) > 0, values.std(0), 1)
    return np.hstack([*one_hot, scaled]).astype(np.float32)
