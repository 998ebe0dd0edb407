"""Conversion of strings, Arrow tables and feature matrices to and from plain arrays."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..graph.record import FeatureMatrix
from .artifact import Arrays


def text_arrays(texts: pa.LargeStringArray) -> Arrays:
    _, offsets, utf8 = texts.buffers()
    return {
        "offsets": np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset),
        "utf8": np.frombuffer(utf8, np.uint8),
    }


def read_texts(arrays: Arrays) -> pa.LargeStringArray:
    offsets = pa.py_buffer(arrays["offsets"])
    utf8 = pa.py_buffer(arrays["utf8"])
    return pa.LargeStringArray.from_buffers(len(arrays["offsets"]) - 1, offsets, utf8)


def table_bytes(table: pa.Table) -> np.ndarray:
    """Serialise a table as an Arrow IPC stream, in a uint8 array."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def read_table_bytes(stream: np.ndarray) -> pa.Table:
    table = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
    table.validate(full=True)
    return table


def matrix_arrays(features: FeatureMatrix) -> Arrays:
    if isinstance(features, np.ndarray):
        return {"dense": features}
    return {
        "indptr": features.indptr.astype(np.int64),
        "indices": features.indices.astype(np.int32),
        "values": features.data,
    }


def read_matrix(arrays: Arrays, n_columns: int) -> FeatureMatrix:
    if "dense" in arrays:
        return arrays["dense"]
    # scipy needs a single index dtype. With int64 offsets it would copy the int32 indices.
    indptr = arrays["indptr"].astype(np.int32 if len(arrays["indices"]) < 2**31 else np.int64)
    parts = (arrays["values"], arrays["indices"], indptr)
    return sparse.csr_array(parts, shape=(len(indptr) - 1, n_columns))
