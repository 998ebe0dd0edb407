"""Choosing each query's best items from its scores. A tie goes to the more popular item."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..ops.cpu.jit import inlined, kernel
from .queries import Catalogue, Queries, marked


class Lists(NamedTuple):
    """(q, k) `items`, the best first and then −1, with their `scores`. A fallback's score is −∞."""

    items: np.ndarray
    scores: np.ndarray

    def as_matrix(self, count: int) -> sparse.csr_array:
        """(q, count), with a 1 for each item."""
        listed = self.items >= 0
        pairs = np.column_stack([listed.nonzero()[0], self.items[listed]])
        return marked(pairs, (len(self.items), count))


def empty_lists(count: int, k: int) -> Lists:
    return Lists(np.full((count, k), -1, np.int32), np.full((count, k), -np.inf, np.float32))


def joined(parts: Iterable[Lists], k: int) -> Lists:
    return Lists(*map(np.concatenate, zip(empty_lists(0, k), *parts, strict=True)))


def best_of(
    scores: sparse.csr_array | np.ndarray,
    queries: Queries,
    catalogue: Catalogue,
    k: int,
    floor: float = -np.inf,
) -> Lists:
    """Of the entries of a sparse (q, n), or of a dense (q, items), those that are above `floor`."""
    lists = empty_lists(queries.size, k)
    rest = (*_structure(queries.known), catalogue.places, floor, lists.items, lists.scores)
    if isinstance(scores, np.ndarray):
        _best_columns(np.ascontiguousarray(scores, np.float32), catalogue.items.start, *rest)
    else:
        indptr, indices = _structure(scores)
        _best_entries(indptr, indices, scores.data.astype(np.float32, copy=False), *rest)
    return lists


def filled(lists: Lists, queries: Queries, catalogue: Catalogue) -> Lists:
    """The lists, with the most popular items that they lack where they have run out."""
    items = lists.items.copy()
    _fill(items, *_structure(queries.known), catalogue.by_popularity, len(catalogue.places))
    return Lists(items, lists.scores)


def _structure(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """In one type of index, so that each kernel is compiled once."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)


@inlined
def _insert(
    item: int, score: float, places: np.ndarray, items: np.ndarray, scores: np.ndarray
) -> None:
    position = len(items)
    while position > 0 and (
        score > scores[position - 1]
        or (score == scores[position - 1] and places[item] < places[items[position - 1]])
    ):
        position -= 1
        if position + 1 < len(items):
            items[position + 1] = items[position]
            scores[position + 1] = scores[position]
    if position < len(items):
        items[position] = item
        scores[position] = score


@kernel
def _best_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    known_indptr: np.ndarray,
    known: np.ndarray,
    places: np.ndarray,
    floor: float,
    items: np.ndarray,
    scores: np.ndarray,
) -> None:
    barred_for = np.full(len(places), -1, np.int32)
    for query in range(len(items)):
        barred_for[known[known_indptr[query] : known_indptr[query + 1]]] = query
        own_items = items[query]
        own_scores = scores[query]
        for entry in range(indptr[query], indptr[query + 1]):
            item = indices[entry]
            if values[entry] > floor and places[item] >= 0 and barred_for[item] != query:
                _insert(item, values[entry], places, own_items, own_scores)


@kernel
def _best_columns(
    values: np.ndarray,
    first_item: int,
    known_indptr: np.ndarray,
    known: np.ndarray,
    places: np.ndarray,
    floor: float,
    items: np.ndarray,
    scores: np.ndarray,
) -> None:
    barred_for = np.full(len(places), -1, np.int32)
    for query in range(len(items)):
        barred_for[known[known_indptr[query] : known_indptr[query + 1]]] = query
        own_items = items[query]
        own_scores = scores[query]
        for column, value in enumerate(values[query]):
            item = first_item + column
            if value >= own_scores[-1] and value > floor and barred_for[item] != query:
                _insert(item, value, places, own_items, own_scores)


@kernel
def _fill(
    items: np.ndarray, known_indptr: np.ndarray, known: np.ndarray, popular: np.ndarray, count: int
) -> None:
    barred_for = np.full(count, -1, np.int32)
    for query in range(len(items)):
        length = (items[query] >= 0).sum()
        barred_for[items[query, :length]] = query
        barred_for[known[known_indptr[query] : known_indptr[query + 1]]] = query
        for item in popular:
            if length == items.shape[1]:
                break
            if barred_for[item] != query:
                items[query, length] = item
                length += 1
