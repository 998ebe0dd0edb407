"""Weights for each relation and each direction."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support.graphs import assert_close, dense, normalised, random_adjacency, view_of
from support.methods import gradients, method_of, prepare, steps_of
from support.oracles import edge_index
from torch import nn
from torch_geometric import nn as geometric

from graphmill.graph.relations import relational_union, reversed_edges, to_undirected
from graphmill.nn.network import Shape
from graphmill.ops.backend import gather_rows

NODES = np.arange(40, dtype=np.int32)
TWO = (200, 200)
POOL = {"aggregator": "pool"}
SAMPLERS = [("full", {}), ("minibatch", {"batch_size": 9}), ("neighbor", {"fanout": [40]})]


def outputs_of(name, keys, view, relations, device="cpu", sampler=SAMPLERS[0]):
    """A network of one layer with random weights, and its outputs over an epoch of training."""
    method = method_of(name, {"depth": 1} | keys, *sampler, device=device)
    network = method.network(Shape(6, 3, relations=relations))
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.3)
    view = replace(view, edges=method.edges(view))
    transformed = prepare(method, view)
    steps = list(
        steps_of(
            method.bind(view, transformed).sampler(NODES), method.bind(view, transformed).features()
        )
    )
    outputs = torch.cat([network(step.blocks, step.x) for step in steps])
    order = np.concatenate([step.batch.seed_nodes for step in steps]).argsort()
    return network, gather_rows(outputs, order)


def with_relations(sizes=TWO):
    """Some pairs are in both, and some go both ways."""
    relations = [
        random_adjacency(edges=size, directed=True, seed=n) for n, size in enumerate(sizes)
    ]
    return replace(view_of(relational_union(relations)), relations=relations)


def assert_same_gradients(network, actual, expected):
    assert_close(actual, expected)
    for pair in zip(gradients(network, actual), gradients(network, expected), strict=True):
        assert_close(*pair, 1e-3)


@pytest.mark.parametrize(("sizes", "bases"), [(TWO, None), (TWO, 2), ((200, 20, 3), None)], ids=str)
def test_rgcn_matches_pyg(device, sizes, bases):
    view = with_relations(sizes)
    network, actual = outputs_of("rgcn", {"bases": bases}, view, 2 * len(sizes), device)
    core = network.layers[0].core
    weights = {"root": core.own.weight, "bias": core.own.bias}
    weights["weight"] = torch.stack([m.weight for m in (core.bases if bases else core.neighbours)])
    if bases:
        weights["comp"] = core.mixtures
    arcs = [
        way for edges in view.relations for way in (edge_index(edges), edge_index(edges).flip(0))
    ]
    kinds = torch.cat([torch.full([way.shape[1]], kind) for kind, way in enumerate(arcs)])
    expected = torch.func.functional_call(
        geometric.RGCNConv(6, 3, 2 * len(sizes), bases),
        {name: weight.cpu() for name, weight in weights.items()},
        (torch.from_numpy(view.features), torch.cat(arcs, 1), kinds),
    )
    assert_same_gradients(network, actual, expected)


@pytest.mark.parametrize("model", ["rgcn", "sage"])
@pytest.mark.parametrize("sampler", SAMPLERS, ids=str)
def test_each_direction_has_its_own_weights_under_any_sampler(sampler, model):
    view = view_of(random_adjacency(edges=300, weighted=True, directed=True))
    network, actual = outputs_of(model, {"direction": "both"}, view, 2, sampler=sampler)
    core = network.layers[0].core
    x, a = torch.from_numpy(view.features), dense(view.edges)
    senders, receivers = (normalised(m, "mean", False).float() @ x for m in (a, a.T))
    expected = core.own(x) + core.neighbours[0](senders) + core.neighbours[1](receivers)
    assert_same_gradients(network, actual, expected)


def test_a_layer_with_both_directions_is_a_sum_of_two():
    view = view_of(random_adjacency(edges=300, directed=True))
    network, actual = outputs_of("sage", POOL | {"direction": "both"}, view, 2)
    expected = 0
    for layer, edges in zip(
        network.layers[0].core.convolutions, (view.edges, reversed_edges(view.edges)), strict=True
    ):
        plain, _ = outputs_of("sage", POOL, view, 1)
        plain.layers[0].core = layer
        method = method_of("sage", POOL | {"depth": 1})
        one_way = replace(view, edges=edges)
        expected += method.bind(one_way, {}).inference(NODES)(plain)[0]
    assert_close(actual, expected)


def test_turning_and_joining_edges_keeps_their_weights():
    edges = random_adjacency(edges=300, weighted=True, directed=True)
    assert_close(dense(reversed_edges(edges)), dense(edges).T)
    assert_close(dense(to_undirected(edges)), dense(edges) + dense(edges).T)


def test_a_model_without_weights_for_each_relation_says_so():
    with pytest.raises(ValueError, match="takes neither"):
        method_of("chebnet", {"direction": "both"})
