"""Tables whose columns have types: Parquet files, and columns of Python objects."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, dataset, parquet, types

from ..errors import GraphmillError
from .digests import part_files
from .limits import MAX_NODES, require_memory
from .table import TEXT, UNNAMED, Table, whole

# Bytes of memory for each byte of a table, while it is read and its ids are looked up.
WORKING_COPIES = 4
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# Stands for any type that cannot be used, so that such a column fails only where it is needed.
NESTED = pa.struct({"nested": pa.null()})


def require_room(path: str, size: int) -> None:
    require_memory(WORKING_COPIES * size, f"Reading {path}", "Leave out columns or rows.")


def read_parquet(path: str) -> Table:
    """A file, or a folder of part files. Subfolders such as year=2024 give a column."""
    files = [str(file) for file in part_files(path)]
    if not files:
        raise GraphmillError(f"{path} is a folder without Parquet files.")
    parts = [parquet.read_metadata(file) for file in files]
    count = sum(part.num_rows for part in parts)
    if count > MAX_NODES:
        raise GraphmillError(f"{path} has {count:,} rows; the limit is {MAX_NODES:,}.")
    groups = (part.row_group(number) for part in parts for number in range(part.num_row_groups))
    require_room(path, sum(group.total_byte_size for group in groups))
    if files == [path]:
        with parquet.ParquetFile(path) as file:
            content = file.read()
    else:
        content = _read_folder(path, files)
    columns = list(zip(map(_column_name, content.column_names), content.columns, strict=True))
    # The parts of a folder each count their rows from the start.
    index = _range_index(content) if len(files) == 1 else []
    return _table(path, index + columns, np.arange(1, count + 1))


def table_of(name: str, columns: Mapping[str, Any]) -> Table:
    """From columns of any kind that Arrow can convert. Rows count from 0."""
    arrays = [(key.strip(), _as_array(values)) for key, values in columns.items()]
    lengths = sorted({len(array) for _, array in arrays})
    if len(lengths) > 1:
        raise GraphmillError(f"The columns of the {name} differ in length: {lengths}.")
    return _table(name, arrays, np.arange(sum(lengths)))


def _as_array(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # of mixed types, which a file would hold as text
        return pa.array([None if _is_gap(value) else str(value) for value in values], TEXT)


def _is_gap(value: object) -> bool:
    # pandas' own gaps are told by their text, because pandas is never imported.
    return value is None or (not isinstance(value, str) and str(value) in ("nan", "<NA>", "NaT"))


def _read_folder(path: str, files: list[str]) -> pa.Table:
    parts = dataset.dataset(files, format="parquet", partitioning="hive", partition_base_dir=path)
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    # By itself, Arrow would read only the first part's columns.
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return parts.replace_schema(schema).to_table()


def _column_name(stored: str) -> str:
    """pandas stores an index without a name as __index_level_0__."""
    return re.sub(r"^__index_level_(\d+)__$", r"Unnamed: \1", stored).strip()


def _range_index(content: pa.Table) -> list[tuple[str, pa.Array]]:
    """pandas stores an index of evenly spaced numbers as metadata, and not as a column."""
    for index in (content.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            name = UNNAMED if index["name"] is None else str(index["name"])
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == len(content) and name not in content.column_names:
                return [(name, pa.array(np.arange(values.start, values.stop, values.step)))]
    return []


def _table(name: str, columns: list[tuple[str, Any]], rows: np.ndarray) -> Table:
    arrays = [_usable(values) for _, values in columns]
    return Table(name, pa.table(arrays, [key for key, _ in columns]), rows)


def _usable(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The values in a type that `Column` reads: one that casts to text, or a list of such."""
    kind = values.type
    if types.is_string(kind) or types.is_string_view(kind):
        return values.cast(TEXT)
    values = whole(values)
    if isinstance(kind, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], TEXT)
    if isinstance(kind, pa.BaseExtensionType):
        return _usable(values.storage)
    if types.is_dictionary(kind):
        return _usable(values.dictionary).take(values.indices)
    if types.is_duration(kind):
        return compute.divide(
            values.cast(pa.int64()).cast(pa.float64(), safe=False), PER_SECOND[kind.unit]
        )
    if types.is_float16(kind):
        return values.cast(pa.float32())
    if "binary" in str(kind) and not types.is_nested(kind):
        return _as_text(values)
    if hasattr(kind, "value_type") and not types.is_map(kind):
        return _as_lists(values)
    return (
        pa.nulls(len(values), NESTED)
        if types.is_nested(kind) or types.is_interval(kind)
        else values
    )


def _as_text(values: pa.Array) -> pa.Array:
    """Bytes that are not text, such as hashes, are read in hexadecimal."""
    try:
        return values.cast(pa.large_binary()).cast(TEXT)
    except pa.ArrowInvalid:
        return pa.array([(value or b"").hex() for value in values.to_pylist()], TEXT)


def _as_lists(values: pa.Array) -> pa.Array:
    items = _usable(compute.list_flatten(values))
    if types.is_nested(items.type):
        return pa.nulls(len(values), NESTED)
    lengths = compute.list_value_length(values).fill_null(0).to_numpy()
    offsets = np.r_[0, lengths.cumsum(dtype=np.int64)]
    return pa.LargeListArray.from_arrays(offsets, items, mask=values.is_null())
