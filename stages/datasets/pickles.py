"""A restricted unpickler for downloaded data sets, which cannot execute arbitrary code."""

import collections
import io
import pickle
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from scipy import sparse

from ..errors import GraphmillError

ALLOWED_GLOBALS = {
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("scipy.sparse.csr", "csr_matrix"): sparse.csr_matrix,
    ("scipy.sparse.coo", "coo_matrix"): sparse.coo_matrix,
    ("collections", "defaultdict"): collections.defaultdict,
    ("__builtin__", "list"): list,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ALLOWED_GLOBALS:
            raise GraphmillError(f"A pickle names {module}.{name}, which is not on the allow-list.")
        return ALLOWED_GLOBALS[module, name]


def load_pickle(content: bytes) -> Any:
    # latin1 preserves the bytes of Python 2 strings, which hold the data of old NumPy arrays.
    return _Unpickler(io.BytesIO(content), encoding="latin1").load()


def load_object(path: Path, name: str) -> Any:
    """Load a 0-d object array from an .npz file. `np.load` would unpickle it unrestricted."""
    with ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        np.lib.format.read_magic(file)
        np.lib.format.read_array_header_1_0(file)
        return load_pickle(file.read()).item()
