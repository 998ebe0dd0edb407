import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from support.graphs import (
    assert_close,
    assert_same_function,
    dense,
    normalised,
    random_relation,
    relation,
    view_of,
)
from support.methods import MODEL_IDS, MODELS, epoch_outputs, gradients, method_of

from graphmill.errors import GraphmillError
from graphmill.kernels.block import Operator
from graphmill.kernels.expansion import Expander
from graphmill.preprocess import shared_sources
from graphmill.preprocess.hag import additions
from graphmill.samplers.hag import with_hag


def rows_of(indptr, indices):
    return [indices[start:stop].tolist() for start, stop in itertools.pairwise(indptr)]


def expanded(hag, nodes):
    """Each node's sources, with every intermediate written out."""
    lists = [[node] for node in range(nodes)]
    for row in rows_of(hag.indptr, hag.indices):
        lists.append(sorted(source for index in row for source in lists[index]))
    return lists[-nodes:]


def most_shared(hag):
    rows = rows_of(hag.indptr, hag.indices)[hag.intermediates :]
    pairs = Counter(pair for row in rows for pair in itertools.combinations(sorted(row), 2))
    return max(pairs.values(), default=0)


@pytest.mark.parametrize("capacity", [0, 0.25, 100])
@pytest.mark.parametrize("directed", [False, True])
def test_hag_expands_to_the_graph(capacity, directed):
    edges = random_relation(edges=500, directed=directed)
    hag = shared_sources.compute(view_of(edges), capacity)
    assert expanded(hag, 40) == rows_of(edges.indptr, edges.indices)
    assert hag.intermediates == 40 * capacity or most_shared(hag) < 2
    for first, last in itertools.pairwise(hag.levels):
        assert (hag.indices[hag.indptr[first] : hag.indptr[last]] < 40 + first).all()


def test_each_merge_takes_a_most_shared_pair():
    view = view_of(random_relation(32, 300))
    hags = [shared_sources.compute(view, merges / 32) for merges in range(60)]
    for before, after in itertools.pairwise(hags):
        saved = additions(before.indptr) - additions(after.indptr)
        assert saved == max(most_shared(before) - 1, 0)


def test_complete_bipartite_graph_needs_one_sum_per_side():
    edges = relation(16, list(itertools.product(range(8), range(8, 16))))
    hag = shared_sources.compute(view_of(edges), 1)
    assert (additions(edges.indptr), additions(hag.indptr)) == (16 * 7, 2 * 7)


@pytest.mark.parametrize("normalisation", ["sum", "mean", "symmetric"])
@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize("capacity", [0, 0.25, 100])
@pytest.mark.parametrize("destinations", [np.arange(40), np.array([7, 39, 3])], ids=["all", "few"])
def test_hag_aggregation_equals_the_dense_one(device, normalisation, loops, capacity, destinations):
    edges = random_relation(edges=600, directed=True)
    hag = shared_sources.compute(view_of(edges), capacity)
    block = with_hag(Expander(edges).whole(destinations), hag)
    assert_same_function(
        lambda x: block.aggregate(Operator(normalisation, loops), x[block.nodes]),
        normalised(dense(edges), normalisation, loops)[destinations].matmul,
        [torch.randn(40, 21)],
        device,
    )


@pytest.mark.parametrize(("name", "keys"), MODELS, ids=MODEL_IDS)
def test_training_on_a_hag_equals_full(name, keys, monkeypatch):
    view, targets = view_of(random_relation(edges=300)), np.arange(0, 40, 4)
    shared, full = method_of(name, keys, "hag"), method_of(name, keys)
    if reason := shared.sampling.objection(shared.model):
        pytest.skip(reason)
    network = full.network(6, 3)
    expected = epoch_outputs(full, view, network, targets)
    # Without the plain route, the result can only have come by the HAG.
    monkeypatch.delattr("graphmill.kernels.block.Block.aggregate")
    actual = epoch_outputs(shared, view, network, targets)
    assert_close(actual, expected)
    for pair in zip(gradients(network, actual), gradients(network, expected), strict=True):
        assert_close(*pair, 1e-3)


def test_weighted_edges_are_refused():
    with pytest.raises(GraphmillError, match="weights"):
        shared_sources.compute(view_of(random_relation(weighted=True)), 0.25)
