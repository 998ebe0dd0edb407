"""Reading a `feature_file`: a matrix with a row for each row of the node table."""

import json
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..encoders.base import FeatureMatrix
from ..errors import GraphmillError
from ..graph.build import canonical_features
from ..io.arrays import TEXT
from ..io.ids import index_of
from ..io.integrity import check_archive
from ..io.limits import MAX_FEATURES, require_memory
from ..io.sources import InMemoryMatrix, Sources
from ..io.table import Column, quoted
from ..logs import get_logger

WRITERS = {
    ".npy": "numpy.save of numbers",
    ".npz": "scipy.sparse.save_npz",
    ".mtx": "scipy.io.mmwrite",
    ".json": "JSON",
}

log = get_logger(__name__)


def read_feature_matrix(
    path: str, ids: Column, sources: Sources, width: int | None = None
) -> FeatureMatrix:
    """Read and check a matrix. JSON indices beyond a trained model's `width` are ignored."""
    if isinstance(source := sources.get(path), InMemoryMatrix):
        return _check_matrix(path, source.matrix, ids, width)
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise GraphmillError(f"{path}: a feature file must end in one of {', '.join(WRITERS)}.")
    try:
        require_memory(3 * Path(path).stat().st_size, f"Reading {path}", "Use fewer features.")
        check_archive(path)
        if suffix == ".json":
            matrix = _from_active_indices(path, json.loads(Path(path).read_bytes()), ids, width)
        else:
            from scipy.io import mmread  # slow to import

            matrix = {".npy": np.load, ".npz": sparse.load_npz, ".mtx": mmread}[suffix](path)
    except (OSError, ValueError, EOFError, KeyError, BadZipFile) as error:
        raise GraphmillError(
            f"{path} cannot be read ({error}). Write it with {WRITERS[suffix]}."
        ) from error
    return _check_matrix(path, matrix, ids, width)


def _check_matrix(
    name: str, matrix: FeatureMatrix, ids: Column, width: int | None
) -> FeatureMatrix:
    if len(getattr(matrix, "shape", ())) != 2 or matrix.dtype.kind not in "biuf":
        raise GraphmillError(f"{name} must hold a matrix of real numbers, with a row per node.")
    rows, columns = matrix.shape
    if rows != len(ids.cells):
        raise GraphmillError(
            f"{name} has {rows:,} rows and {ids.table.file} has {len(ids.cells):,}. "
            "Give it one row for each row of the node table, in the same order."
        )
    if width not in (None, columns):
        raise GraphmillError(f"{name} has {columns:,} columns; the model was trained on {width:,}.")
    try:
        return canonical_features(matrix)
    except GraphmillError as error:
        raise GraphmillError(f"{name}: {error}") from error


def _from_active_indices(
    path: str, active: object, ids: Column, width: int | None
) -> sparse.csr_array:
    if not isinstance(active, dict):
        raise GraphmillError(f'{path} must map each id to its active indices: {{"a": [0, 7]}}.')
    for key, indices in active.items():
        if not isinstance(indices, list) or not all(
            type(index) is int and 0 <= index < MAX_FEATURES for index in indices
        ):
            raise GraphmillError(
                f"{path}, id {quoted(key)}: expected a list of integers from 0 to "
                f"{MAX_FEATURES - 1:,}, not {quoted(json.dumps(indices))}."
            )
    keys = pa.array([key.strip() for key in active], TEXT)
    nodes = index_of(keys, ids.cells)
    if missing := len(ids.cells) - len(np.unique(nodes[nodes >= 0])):
        if missing == len(ids.cells):
            raise GraphmillError(f"{path} has none of the ids of {ids.title}. Check the id column.")
        log.warning("%s lacks %d of the nodes. None of their features is active.", path, missing)
    rows = np.repeat(nodes, [len(indices) for indices in active.values()])
    columns = np.fromiter(chain.from_iterable(active.values()), np.int64)
    width = width or int(columns[rows >= 0].max(initial=-1)) + 1
    retained = (rows >= 0) & (columns < width)
    # Booleans, so that an index that is listed twice still gives 1.
    ones = (np.ones(retained.sum(), bool), (rows[retained], columns[retained]))
    return sparse.csr_array(ones, shape=(len(ids.cells), width))
