import itertools
from collections import Counter
from dataclasses import replace

import networkx as nx
import numba
import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from support.graphs import assert_close, dense, normalised, random_adjacency, relation, view_of
from support.methods import (
    MODEL_IDS,
    MODELS,
    SAMPLERS,
    batches_of,
    epoch_outputs,
    gradients,
    is_allowed,
    method_of,
    prepare,
    sampler_of,
)

from graphmill.nn.network import Shape
from graphmill.ops.cpu.random import key_of
from graphmill.sampling.block import Operator

every_model = pytest.mark.parametrize(("name", "keys"), MODELS, ids=MODEL_IDS)
every_sampler = pytest.mark.parametrize("sampler", SAMPLERS)
SEED_NODES = np.arange(0, 40, 3, dtype=np.int32)


def star(leaves):
    return view_of(relation(leaves + 1, [(0, leaf + 1) for leaf in range(leaves)]))


def neighbours(block):
    return block.nodes[block.csr.indices].tolist()


@every_model
@pytest.mark.parametrize(
    ("sampler", "sampler_keys"),
    [
        ("neighbor", {"fanout": ["all"], "batch_size": 5}),
        ("neighbor", {"fanout": [1000], "batch_size": 5}),
        ("cluster", {"parts": 4, "batch_parts": 4}),
    ],
    ids=str,
)
@pytest.mark.slow
def test_sampling_everything_equals_full(device, name, keys, sampler, sampler_keys):
    view, keys = view_of(random_adjacency(weighted=True, directed=True)), keys | {"depth": 3}
    full = method_of(name, keys, device=device)
    network = full.network(Shape(6, 3))
    expected = epoch_outputs(full, view, network, SEED_NODES)
    sampled = method_of(name, keys, sampler, sampler_keys, device)
    actual = epoch_outputs(sampled, view, network, SEED_NODES)
    assert_close(actual, expected)
    for pair in zip(gradients(network, actual), gradients(network, expected), strict=True):
        assert_close(*pair, 1e-3)


ALLOWED = [
    pytest.param(name, keys, sampler, id=f"{model_id}-{sampler}")
    for (name, keys), model_id in zip(MODELS, MODEL_IDS, strict=True)
    for sampler in SAMPLERS
    if is_allowed(name, keys, sampler)
]
every_allowed_pair = pytest.mark.parametrize(("name", "keys", "sampler"), ALLOWED)


@every_allowed_pair
@pytest.mark.slow
def test_every_allowed_pair_trains_alike_on_every_device(device, name, keys, sampler):
    def outputs_and_gradients(device):
        torch.manual_seed(0)
        method = method_of(name, keys | {"normalisation": "layer"}, sampler, device=device)
        network = method.network(Shape(6, 3))
        outputs = epoch_outputs(method, view_of(random_adjacency()), network, SEED_NODES)
        assert outputs.shape == (len(SEED_NODES), 3)
        assert outputs.device.type == torch.device(device).type
        return outputs, *gradients(network, outputs)

    for pair in zip(outputs_and_gradients(device), outputs_and_gradients("cpu"), strict=True):
        assert_close(*pair, 2e-3)


@every_allowed_pair
def test_every_allowed_pair_trains_without_edges(name, keys, sampler):
    method = method_of(name, keys | {"dropout": 0.5, "normalisation": "batch"}, sampler)
    network = method.network(Shape(6, 3))
    outputs = epoch_outputs(method, view_of(relation(40, [])), network, SEED_NODES)
    assert outputs.shape == (len(SEED_NODES), 3)
    assert all(gradient.isfinite().all() for gradient in gradients(network, outputs))


@every_sampler
def test_blocks_chain_and_hold_real_edges(sampler):
    view, seed_nodes = view_of(random_adjacency(3000, 40_000, directed=True)), np.arange(0, 3000, 2)
    made = sampler_of(view, sampler, seed_nodes, hops=3)
    batches, edges = batches_of(made, 0, 0), made.expander.adjacency
    assert sorted(np.concatenate([batch.seed_nodes for batch in batches])) == seed_nodes.tolist()
    for batch in batches:
        above = [block.nodes for block in batch.blocks[1:]] + [batch.seed_nodes]
        for block, targets in zip(batch.blocks, above, strict=True):
            assert np.array_equal(block.nodes[: block.n_dst], targets)
            assert made.evaluates or len(block.nodes.unique()) == len(block.nodes)
            assert edges.indices[block.edges.numpy()].tolist() == neighbours(block)
            rows = np.repeat(targets, np.diff(block.csr.indptr))
            assert np.array_equal(edges.targets()[block.edges.numpy()], rows)


@every_sampler
def test_batches_depend_neither_on_threads_nor_on_earlier_epochs(sampler):
    def drawn(threads, epochs):
        numba.set_num_threads(threads)
        torch.manual_seed(0)
        made = sampler_of(view_of(random_adjacency(300, 6000)), sampler, np.arange(100))
        last = [batches_of(made, 7, epoch) for epoch in epochs][-1]
        return [neighbours(block) for batch in last for block in batch.blocks]

    assert drawn(1, [3]) == drawn(2, [0, 3])


@pytest.mark.parametrize(("degree", "fanout"), [(7, 2), (7, 5), (12, 10)])
def test_neighbor_draws_every_subset_alike(degree, fanout):
    sampler = sampler_of(star(degree), "neighbor", np.array([0]), hops=1, fanout=[fanout])
    draws = (sampler.batch(np.array([0]), key_of(n)).blocks[0] for n in range(3000))
    counts = Counter(tuple(sorted(neighbours(block))) for block in draws)
    assert set(counts) == set(itertools.combinations(range(1, degree + 1), fanout))
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_neighbor_counts_fanouts_from_the_seed_nodes():
    clique = view_of(relation(30, list(itertools.combinations(range(30), 2))))
    (batch,) = batches_of(sampler_of(clique, "neighbor", np.array([0]), hops=3, fanout=[5, 2]))
    assert [set(np.diff(block.csr.indptr)) for block in batch.blocks] == [{2}, {2}, {5}]


@pytest.mark.parametrize("operator", [Operator("mean"), Operator("symmetric", True)], ids=str)
def test_neighbor_is_unbiased(operator):
    view = view_of(random_adjacency(weighted=True))
    sampler, x = sampler_of(view, "neighbor", SEED_NODES, hops=1, fanout=[2]), view.features
    blocks = [sampler.batch(SEED_NODES, key_of(n)).blocks[0] for n in range(2000)]
    draws = torch.stack(
        [b.aggregate(operator, torch.from_numpy(x[b.nodes.numpy()])) for b in blocks]
    )
    exact = normalised(dense(view.edges), *operator)[SEED_NODES] @ torch.from_numpy(x).double()
    assert ((draws.mean(0) - exact).abs() <= 4.5 * draws.std(0) / 2000**0.5 + 1e-5).all()


@pytest.mark.parametrize("batch_parts", [1, 3])
def test_cluster_batch_is_the_induced_subgraph_of_its_parts(batch_parts):
    view = view_of(random_adjacency(weighted=True))
    sampler = sampler_of(view, "cluster", np.arange(40), parts=6, batch_parts=batch_parts)
    parts = sampler.input.transformed["parts"]["parts"]
    for batch in batches_of(sampler):
        block = batch.blocks[0]
        chosen = np.unique(parts[block.nodes.numpy()])
        assert len(chosen) == batch_parts
        assert sorted(block.nodes.tolist()) == np.flatnonzero(np.isin(parts, chosen)).tolist()
        inside = dense(view.edges)[block.nodes][:, block.nodes]
        actual = block.aggregate(Operator("symmetric", True), torch.eye(len(inside)))
        assert_close(actual, normalised(inside, "symmetric", True))


def test_cluster_mixes_its_parts_anew_each_epoch():
    sampler = sampler_of(
        view_of(random_adjacency()), "cluster", np.arange(40), parts=8, batch_parts=2
    )
    assert len({frozenset(batches_of(sampler, 0, epoch)[0].seed_nodes) for epoch in range(10)}) > 3


@pytest.mark.parametrize("parts", [16, 34, 100])
def test_cluster_has_no_empty_batch_however_many_parts(parts):
    view = view_of(relation(34, list(nx.karate_club_graph().edges)))
    batches = batches_of(sampler_of(view, "cluster", np.arange(34), parts=parts, batch_parts=1))
    assert all(len(batch.seed_nodes) for batch in batches)
    assert sorted(np.concatenate([batch.seed_nodes for batch in batches])) == list(range(34))


def test_cluster_skips_a_batch_without_seed_nodes():
    cliques = [*itertools.combinations(range(6), 2), *itertools.combinations(range(6, 12), 2)]
    sampler = sampler_of(
        view_of(relation(12, cliques)), "cluster", np.arange(3), parts=2, batch_parts=1
    )
    assert [sorted(batch.input_nodes.tolist()) for batch in batches_of(sampler)] == [list(range(6))]


def test_cluster_leaves_out_hidden_nodes():
    view = replace(view_of(relation(9, [(0, 1), (1, 2), (3, 4)])), visible=np.arange(9) < 5)
    (batch,) = batches_of(sampler_of(view, "cluster", np.arange(2), parts=2, batch_parts=2))
    assert sorted(batch.input_nodes.tolist()) == list(range(5))


def test_importance_pools_by_visit_counts_in_training_and_evaluation():
    view, method = (
        view_of(random_adjacency()),
        method_of("sage", None, "importance", {"neighbours": 4}),
    )
    transformed = prepare(method, view)
    walks = transformed["walks"]
    (batch,) = batches_of(method.bind(view, transformed).sampler(SEED_NODES))
    block = batch.blocks[-1]
    pooled = block.aggregate(Operator("mean"), torch.eye(40)[block.nodes])
    for row, node in zip(pooled, batch.seed_nodes, strict=True):
        entries, expected = slice(*walks["indptr"][node : node + 2]), np.zeros(40)
        expected[walks["indices"][entries]] = walks["weights"][entries]
        assert_close(row, expected)
    network = method.network(Shape(6, 3))
    evaluated = method.bind(view, transformed).inference(SEED_NODES)(network).output
    assert_close(evaluated, epoch_outputs(method, view, network, SEED_NODES))
