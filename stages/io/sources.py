"""Where a table comes from: a file, or memory."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

import numpy as np
from scipy import sparse

from ..errors import GraphmillError
from ..settings.tables import TableFile
from .delimited import TextFile
from .digests import sha256_of
from .files import open_file
from .stray_rows import without_repeated_headers
from .table import Table


class Source(Protocol):
    """A source of one table. Its `name` is the `path` in the table's settings."""

    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """A digest of the content, which decides whether finished jobs can be reused."""

    def open(self, settings: TableFile, expected_columns: Collection[str]) -> Table | TextFile:
        """Read the table. Delimited text is left unsplit, as its header may be ambiguous."""


@dataclass(frozen=True)
class File:
    """A file, or a folder of Parquet files."""

    name: str

    def __post_init__(self) -> None:
        if not Path(self.name).exists():
            raise GraphmillError(f"There is no file {self.name}.")

    @property
    def fingerprint(self) -> str:
        return sha256_of(self.name)

    def open(self, settings: TableFile, expected_columns: Collection[str]) -> Table | TextFile:
        return open_file(settings, expected_columns)


@dataclass(frozen=True, eq=False)
class InMemory:
    """A table in memory, such as a caller's data frame."""

    table: Table

    @property
    def name(self) -> str:
        return self.table.file

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for batch in self.table.content.combine_chunks().to_batches():
            digest.update(batch.schema.serialize())
            digest.update(batch.serialize())
        return digest.hexdigest()

    def open(self, settings: TableFile, expected_columns: Collection[str]) -> Table:
        return self.table.with_settings(settings)


@dataclass(frozen=True, eq=False)
class InMemoryMatrix:
    """A feature matrix in memory, which takes the place of a `feature_file`."""

    name: str
    matrix: np.ndarray | sparse.csr_array

    @cached_property
    def fingerprint(self) -> str:
        matrix = self.matrix
        arrays = (
            [matrix]
            if isinstance(matrix, np.ndarray)
            else [matrix.data, matrix.indices, matrix.indptr]
        )
        digest = hashlib.sha256(f"{matrix.shape} {matrix.dtype}".encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


# The sources that are not files, by the name that a study gives as their path.
Sources = Mapping[str, Source | InMemoryMatrix]
NO_SOURCES: Sources = MappingProxyType({})


def source_of(settings: TableFile, sources: Sources) -> Source:
    source = sources.get(settings.path) or File(settings.path)
    assert not isinstance(source, InMemoryMatrix)
    return source


def read_table(
    settings: TableFile, expected_columns: Collection[str] = (), sources: Sources = NO_SOURCES
) -> Table:
    """Read a table with a header. The expected columns help to find its sheet and header row."""
    opened = source_of(settings, sources).open(settings, expected_columns)
    if isinstance(opened, Table):
        return opened
    layout = opened.layout(settings.header, expected_columns)
    return without_repeated_headers(opened.table(layout, settings.header))
