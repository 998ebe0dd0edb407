"""Operations on Arrow arrays of cells: conversion, pattern matching and dictionary encoding."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from pyarrow import compute

TEXT = pa.large_string()
BATCH_ROWS = 2**17


def text(value: str) -> pa.Scalar:
    """Convert a string to a scalar of the type `TEXT`."""
    return pa.scalar(value, TEXT)


def to_mask(values: pa.Array) -> np.ndarray:
    """Convert an Arrow array of booleans to a NumPy mask."""
    return np.asarray(values.to_numpy(zero_copy_only=False))


def contiguous(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def full_match(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return the mask of the cells that fully match a regular expression, ignoring case."""
    return to_mask(compute.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True))


def mask_in_parallel(predicate: Callable[[pa.Array], np.ndarray], cells: pa.Array) -> np.ndarray:
    """Apply a predicate to batches of cells in threads, which also keeps its temporaries small."""
    if len(cells) <= BATCH_ROWS:
        return predicate(cells)
    batches = (cells[start : start + BATCH_ROWS] for start in range(0, len(cells), BATCH_ROWS))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return np.concatenate(list(pool.map(predicate, batches)))


def dictionary_encoded(values: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct values, in order of first appearance, and (n,) indices into them."""
    encoded = compute.dictionary_encode(values if len(values) else contiguous(values), "encode")
    # All chunks share one dictionary.
    chunks = getattr(encoded, "chunks", [encoded])
    return chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
