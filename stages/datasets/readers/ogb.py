"""A reader for the raw folder of an OGB node task (Hu et al. 2020), zipped or not."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pydantic import Field

from ...audit.exclusion import audited_arrays
from ...errors import GraphmillError
from ...graph.build import build_graph
from ...graph.featureless import with_fallback_features
from ...graph.record import Graph, Role
from ...io.integrity import unpacked_size
from ...settings.audit import AuditSettings
from ...settings.tables import Featureless

ROLES = {"train": Role.TRAIN, "valid": Role.VALIDATION, "test": Role.TEST}


class Settings(AuditSettings):
    folder: str = Field(description="The folder that holds raw/ and split/.")
    featureless: Featureless = Field(default="auto", description="The fallback features.")


def read(settings: Settings, files: list[Path]) -> Graph:
    is_zip = files[0].suffix == ".zip"
    root = zipfile.Path(files[0], f"{settings.folder}/") if is_zip else Path(settings.folder)
    sizes = _read_matrix(root / "raw/num-node-list.csv.gz", pa.int64())
    if sizes.size != 1:
        raise GraphmillError(f"{root} holds {sizes.size:,} graphs, and a node task has one.")
    n_nodes = sizes.item()
    features = root / "raw/node-feat.csv.gz"
    x = _read_matrix(features, pa.float32()) if features.exists() else np.empty((n_nodes, 0))
    if len(x) != n_nodes:
        raise GraphmillError(f"{features} has {len(x):,} rows for {n_nodes:,} nodes.")
    labels, classes = _read_labels(root / "raw/node-label.csv.gz")
    folders: list[Any] = list((root / "split").iterdir()) if (root / "split").exists() else []
    splits = {
        folder.name: _read_split(folder, n_nodes)
        for folder in folders
        if (folder / "train.csv.gz").exists()
    }
    edges = _read_matrix(root / "raw/edge.csv.gz", pa.int64())
    graph = build_graph(edges[:, 0], edges[:, -1], x, labels, classes, splits=splits)
    return audited_arrays(with_fallback_features(graph, settings.featureless), settings)


def _read_matrix(path: Path | zipfile.Path, dtype: pa.DataType) -> np.ndarray:
    try:
        with path.open("rb") as file:
            unpacked_size(pa.input_stream(file, "gzip"), path)
        with path.open("rb") as file:
            options = csv.ReadOptions(autogenerate_column_names=True, block_size=2**24)
            table = csv.read_csv(pa.input_stream(file, "gzip"), options)
        is_int = pa.types.is_integer(dtype)
        if is_int and any(column.null_count for column in table.columns):
            raise GraphmillError(f"{path} has an empty cell.")
        return np.column_stack([column.cast(dtype, is_int).to_numpy() for column in table.columns])
    except (OSError, pa.ArrowException) as error:
        raise GraphmillError(f"{path} is not a gzipped table of numbers: {error}") from error


def _read_labels(path: Path | zipfile.Path) -> tuple[np.ndarray, list[int]]:
    """Return the labels and classes, from a column of classes or 0/1 columns. NaN is missing."""
    values = _read_matrix(path, pa.float64())
    mask = ~np.isnan(values).any(axis=1)
    is_multilabel = values.shape[1] > 1
    if (values[mask] % 1).any() or (is_multilabel and not np.isin(values[mask], (0, 1)).all()):
        raise GraphmillError(f"{path} must hold one column of classes, or several of 0 and 1.")
    if is_multilabel:
        return np.where(mask[:, None], values, -1), list(range(values.shape[1]))
    classes = np.unique(values[mask])
    return np.where(mask, classes.searchsorted(values[:, 0]), -1), classes.astype(int).tolist()


def _read_split(folder: Path | zipfile.Path, n_nodes: int) -> np.ndarray:
    roles = np.zeros((1, n_nodes), np.int8)
    for name, role in ROLES.items():
        nodes = _read_matrix(path := folder / f"{name}.csv.gz", pa.int64())[:, 0]
        if ((nodes < 0) | (nodes >= n_nodes)).any() or roles[0, nodes].any():
            raise GraphmillError(f"{path} names a node in another split, or outside the graph.")
        roles[0, nodes] = role
    return roles
