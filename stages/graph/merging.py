"""Merging the rows of each pair of nodes into one edge, for message passing.

    repeats   weight                                       features
    None      the total; 1 where the rows have no weights  the mean
    sum       the total; without weights, the row count    the mean
    mean      the mean                                     the mean
    max       of the heaviest row                          of that row
    last      of the latest row, or the last in the table  of that row

Under None, the two directions of an undirected pair count once if their totals are equal, because
many tables list each edge both ways. Self loops make no edge, because each model adds its own.
Under `sum`, an unlabelled row of weight 0 makes no edge, and a negative one cancels rows of its
pair that have the same timestamp, or any of them if there are no timestamps.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..settings.tables import Repeats
from .pairs import isin_sorted, pair_keys
from .record import Adjacency, Events, Relation

# Totals of float32 weights that differ by less than this fraction are equal.
ROUNDING = 1e-6


def net_rows(events: Events) -> Events:
    """Drop the rows without a positive weight, and scale the rest to their net total.

    Only rows of one pair and one timestamp are netted. No split separates those, so a held-out
    return cannot change a training purchase. Labelled rows are examples, and all stay.
    """
    if events.weights is None or events.labels is not None or not (events.weights <= 0).any():
        return events
    weights = events.weights.clip(0)
    if (events.weights < 0).any():
        groups = np.unique(pair_keys(events.pairs(), ordered=True), return_inverse=True)[1]
        if events.times is not None:
            moments = np.unique(events.times, return_inverse=True)[1]
            groups = np.unique(groups * len(events) + moments, return_inverse=True)[1]
        net, gross = (np.bincount(groups, values) for values in (events.weights, weights))
        factors = np.divide(net, gross, out=np.zeros_like(net), where=net > ROUNDING * gross)
        weights = weights * factors[groups]
    return replace(events, weights=weights).take(weights > 0)


def combines_rows(events: Events, repeats: Repeats | None) -> bool:
    """Check whether a pair's edge depends on all of its rows. Otherwise it equals one of them."""
    return repeats == "sum" or (repeats != "max" and events.has_values)


def merge_rows(events: Events, n_nodes: int, directed: bool, repeats: Repeats | None) -> Adjacency:
    """Merge rows into the adjacency of `n_nodes` nodes."""
    events = events.take(events.sources != events.destinations)
    if not events.has_values:
        return _adjacency(events, n_nodes, directed, counts_rows=repeats == "sum")
    keys = pair_keys(events.pairs(), directed)
    if repeats in ("max", "last"):
        order = _heaviest_first(events) if repeats == "max" else _latest_first(events)
        _, first = np.unique(keys[order], return_index=True)
        return _adjacency(events.take(order[first]), n_nodes, directed)
    _, first, pair_ids = np.unique(keys, return_index=True, return_inverse=True)
    weights = _total_weights(events, pair_ids, directed, repeats)
    features = events.features
    if features is not None:
        factors = 1 / np.bincount(pair_ids)[pair_ids]
        mean = sparse.csr_array(
            (factors, (pair_ids, np.arange(len(pair_ids)))), (len(first), len(pair_ids))
        )
        features = (mean @ features).astype(np.float32)
    merged_events = Events(events.sources[first], events.destinations[first], weights, features)
    return _adjacency(merged_events, n_nodes, directed)


def visible_edges(relation: Relation, drop_keys: np.ndarray, start: float | None) -> Adjacency:
    """Merge the rows before `start`. Without timestamps, drop the pairs in `drop_keys` instead."""
    edges = relation.edges
    events = relation.events
    if start is None or events is None or events.times is None:
        return edges.keep(~isin_sorted(pair_keys(edges.pairs(), ordered=False), drop_keys))
    earlier_events = events.take(events.times < start)
    return merge_rows(earlier_events, edges.n_nodes, relation.directed, relation.repeats)


def _heaviest_first(events: Events) -> np.ndarray:
    """Order rows by decreasing weight. Ties are broken by a hash of the features."""
    keys = []
    if events.features is not None:
        projection = np.random.default_rng(0).random(events.features.shape[1])
        keys.append((events.features * projection).sum(1))
    if events.weights is not None:
        keys.append(-events.weights)
    return np.lexsort(keys)


def _latest_first(events: Events) -> np.ndarray:
    order = np.arange(len(events)) if events.times is None else events.times.argsort(kind="stable")
    return order[::-1]


def _total_weights(
    events: Events, pair_ids: np.ndarray, directed: bool, repeats: Repeats | None
) -> np.ndarray | None:
    """Return each pair's weight, or None if all are 1. `pair_ids` maps rows to pairs."""
    sizes = np.bincount(pair_ids)
    if events.weights is None:
        return sizes.astype(np.float32) if repeats == "sum" and (sizes > 1).any() else None
    totals: np.ndarray = np.bincount(pair_ids, events.weights)
    if repeats == "mean":
        totals = totals / sizes
    elif repeats is None and not directed:
        forward_totals = np.bincount(
            pair_ids, events.weights * (events.sources < events.destinations)
        )
        is_mirrored = np.isclose(forward_totals, totals - forward_totals, rtol=ROUNDING, atol=0)
        totals = np.where(is_mirrored, forward_totals, totals)
    return totals.astype(np.float32)


def _adjacency(
    events: Events, n_nodes: int, directed: bool, counts_rows: bool = False
) -> Adjacency:
    """Convert rows to CSR. A pair may repeat only if the rows have no weights or features.

    With `counts_rows`, the weight of such a pair is its number of rows.
    """
    rows = events.destinations.astype(np.int32)
    columns = events.sources.astype(np.int32)
    if events.has_values:  # Row numbers replace the values, so that scipy drops no weight of zero.
        values = 1 + np.arange(len(rows))
    else:
        values = np.ones(len(rows), np.int32 if counts_rows else bool)
    matrix = sparse.csr_array((values, (rows, columns)), shape=(n_nodes, n_nodes))
    if not directed:
        matrix = matrix + matrix.T
    matrix.sort_indices()
    weights = None if events.weights is None else events.weights[matrix.data - 1]
    if counts_rows and (matrix.data > 1).any():
        weights = matrix.data.astype(np.float32)
    return Adjacency(
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        weights,
        directed,
        None if events.features is None else events.features[matrix.data - 1],
    )
