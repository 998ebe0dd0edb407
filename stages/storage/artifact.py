"""HDF5 artifacts: named arrays and JSON metadata, written once and read through a memory map."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..errors import GraphmillError, raise_system_error
from ..io.atomic import replacing
from ..io.limits import memory_allowed
from .deferred import DeferringFile
from .mapping import expect_random_reads, map_file
from .validation import validate

FORMAT_VERSION = 2
LIBRARIES = ("graphmill", "h5py", "numba", "numpy", "pymetis", "scipy", "torch")
MADE_BY_A_STUDY = re.compile(r"(^|/)(data/(raw|artifacts)|reports)/")

Arrays = dict[str, np.ndarray]
Metadata = dict[str, Any]


class Artifact:
    """An artifact on disk, whose indices have been checked. Arrays are read as they are touched.

    `metadata` describe the content and `digest` identifies it. `provenance` holds the settings,
    the input digests and the code digest that it was made from; `cost` the time that took. The
    file calls the first `facts`, and the provenance `origin`.
    """

    def __init__(self, path: str | Path, kind: str | None = None) -> None:
        self.path = Path(path)
        try:
            with h5py.File(path, "r", locking=False) as file:
                self.kind: str = file.attrs["kind"]
                self.format_version = int(file.attrs["format_version"])
                self._check(kind)
                self.digest: str = file.attrs["digest"]
                self.metadata: Metadata = json.loads(file.attrs["facts"])
                self.provenance: Metadata = json.loads(file.attrs["origin"])
                self.cost: Metadata = json.loads(file.attrs["cost"])
                self.versions: Metadata = json.loads(file.attrs["versions"])
                self.arrays = self._map(file)
            validate(self.kind, self.arrays, self.metadata)
        except (OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
            raise_system_error(error, path)
            raise self.damaged(error) from error

    def damaged(self, cause: object) -> GraphmillError:
        return GraphmillError(
            f"{self.path} is missing, damaged or not a Graphmill artifact ({cause}). "
            f"To make it again, {self._remaking}."
        )

    @contextmanager
    def checking(self) -> Iterator[None]:
        """For checks of `validation` that need more than the artifact itself."""
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            raise self.damaged(error) from error

    @property
    def _remaking(self) -> str:
        if not MADE_BY_A_STUDY.search(self.path.as_posix()):
            return "copy or save it once more"
        return f"run `rm -f {shlex.quote(str(self.path))}` and then `graphmill run` with its study"

    def _check(self, kind: str | None) -> None:
        if self.format_version > FORMAT_VERSION:
            raise GraphmillError(
                f"{self.path} has format version {self.format_version}, and this Graphmill reads "
                f"up to {FORMAT_VERSION}. Upgrade Graphmill, or {self._remaking}."
            )
        if kind not in (None, self.kind):
            raise GraphmillError(f"{self.path} holds a {self.kind} artifact, not a {kind} one.")

    def _map(self, file: h5py.File) -> Arrays:
        # Copy-on-write rather than read-only: numba would compile each kernel again for read-only
        # arrays, and torch does not accept them.
        whole = map_file(self.path)
        arrays: Arrays = {}

        def visit(name: str, item: h5py.HLObject) -> None:
            if isinstance(item, h5py.Dataset):
                offset = item.id.get_offset() or 0  # an empty array has no storage
                if item.dtype.kind not in "biuf" or not item.dtype.isnative or item.chunks:
                    raise ValueError(f"{name} is not a plain array of numbers")
                arrays[name] = np.ndarray(item.shape, item.dtype, whole, offset)
                # Rows that cannot all stay in memory would be pushed out by reading ahead.
                if item.ndim == 2 and item.nbytes > memory_allowed() // 2:
                    expect_random_reads(arrays[name])

        file.visititems(visit)
        return arrays

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]


def read_provenance(path: str | Path) -> Metadata | None:
    """An artifact's provenance, without the cost of checking its arrays. None if it is damaged."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return json.loads(file.attrs["origin"])
    except (OSError, LookupError, ValueError, TypeError) as error:
        raise_system_error(error, path)
        return None


def nested(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The arrays, moved into the group `prefix`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """The arrays of the group `prefix`, under their names in it."""
    start = f"{prefix}/"
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}


def write_artifact(
    path: str | Path,
    kind: str,
    arrays: Mapping[str, np.ndarray],
    metadata: Metadata,
    provenance: Metadata,
    cost: Metadata | None = None,
) -> None:
    content = hashlib.sha256(json.dumps([kind, metadata], sort_keys=True).encode())
    with (
        replacing(path) as temporary,
        DeferringFile(temporary, "w+") as raw,
        h5py.File(raw, "w", alignment_threshold=1, alignment_interval=64) as file,
    ):
        for name in sorted(arrays):
            array = np.asarray(arrays[name], order="C")
            file.create_dataset(name, data=array)
            content.update(f"{name} {array.dtype} {array.shape}".encode())
            content.update(array.data)
        file.attrs.update(kind=kind, format_version=FORMAT_VERSION, digest=content.hexdigest())
        described = {
            "facts": metadata,
            "origin": provenance,
            "cost": cost or {},
            "versions": _versions(),
        }
        file.attrs.update({name: json.dumps(value) for name, value in described.items()})


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}
