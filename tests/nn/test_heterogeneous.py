"""The layers and losses of PinSage, HetGNN, KTN, the auto-encoders and DGI, against references."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from support.graphs import assert_close, dense, normalised, random_adjacency, view_of
from support.methods import gradients, method_of
from torch_geometric import nn as geometric

from graphmill.nn import hetgnn, ktn, pinsage
from graphmill.nn.decoders import build_decoder
from graphmill.nn.network import Pairing, Shape
from graphmill.sampling.expansion import full_graph_block

NODES, TYPES = np.arange(40, dtype=np.int32), np.repeat([0, 1, 2], [18, 20, 2]).astype(np.int16)


def assert_same(module, actual, expected):
    assert_close(actual, expected)
    for pair in zip(gradients(module, actual), gradients(module, expected), strict=True):
        assert_close(*pair, 1e-3)


def scrambled(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.normal_(std=0.4)
    return module


def affine(linear, x):
    return x.double() @ linear.weight.double() + (0 if linear.bias is None else linear.bias)


def test_pinsage_pools_by_importance(device):
    edges, x = random_adjacency(weighted=True, directed=True), torch.randn(40, 5, device=device)
    layer = scrambled(pinsage.PinSageConv(5, 3)).to(device)
    pooled = normalised(dense(edges), "mean", False).to(device) @ affine(layer.q, x).relu()
    expected = affine(layer.own, x) + affine(layer.neighbours, pooled)
    assert_same(layer, layer(full_graph_block(edges).to(device), x), expected)


def test_hetgnn_matches_its_equations_node_by_node():
    edges, x, sizes = random_adjacency(), torch.randn(40, 3 * 4), [3, 2, 2]
    settings = hetgnn.Settings(contents=4, neighbours=[3, 2])
    layer = scrambled(hetgnn.HetConv(12, 6, settings, Shape(12, 2, types=TYPES), is_first=True))
    f = [layer.encoders[TYPES[v]].lstm(x[v].view(3, 4))[0].mean(0) for v in NODES]
    expected = []
    for v, row in enumerate(edges.to_scipy().tolil().rows):
        parts = [f[v]]
        for t, size in enumerate(sizes):
            if own := [u for u in row if TYPES[u] == t]:
                sequence = torch.stack([f[u] for u in (own * size)[:size]])
                parts.append(layer.neighbours[t].lstm(sequence)[0].mean(0))
        logits = torch.stack([layer.u[TYPES[v]].flatten() @ torch.cat([f[v], e]) for e in parts])
        expected.append(torch.nn.functional.leaky_relu(logits).softmax(0) @ torch.stack(parts))
    assert_same(layer, layer(full_graph_block(edges), x), torch.stack(expected))


def test_ktn_matches_its_equations(device):
    edges, h = random_adjacency(weighted=True), torch.randn(40, 4, device=device)
    shape, block, a = (
        Shape(4, 2, None, TYPES, [1]),
        full_graph_block(edges).to(device),
        dense(edges).to(device),
    )
    masks = [torch.from_numpy(t == TYPES).to(device) for t in range(3)]
    means = [normalised((a * mask).cpu(), "mean", False).to(device) @ h.double() for mask in masks]
    layer = scrambled(ktn.TypedConv(4, 3, shape)).to(device)
    each = [affine(linear, torch.cat([h, *means], 1)) for linear in layer.linears]
    assert_same(
        layer, layer(block, h), sum(y * m[:, None] for y, m in zip(each, masks, strict=True))
    )

    layer = scrambled(ktn.Translation(4, shape)).to(device)
    t = torch.eye(4, device=device) + layer.delta.double()
    errors = (h - means[1] @ t)[(a * masks[1]).sum(1) > 0]
    assert_same(layer, layer.matching_loss(block, h), errors.square().mean())
    t = torch.eye(4, device=device) + layer.delta.double()
    assert_same(layer, layer(block, h), torch.where(masks[1][:, None], h.double() @ t, h))


def test_vgae_samples_in_training_and_adds_pygs_divergence():
    view, method = view_of(random_adjacency()), method_of("vgae")
    network, blocks = method.network(Shape(6, 3)), [full_graph_block(view.edges)] * 2
    x = torch.from_numpy(view.features)
    mu, log_sigma = list(network.states(blocks, x))[-2].chunk(2, dim=1)
    assert torch.equal(network(blocks, x), mu)
    torch.manual_seed(1)
    actual = network.loss(blocks, x, lambda z: z.square().mean())
    torch.manual_seed(1)
    oracle = geometric.VGAE(torch.nn.Identity())
    expected = (
        oracle.reparametrize(mu, log_sigma).square().mean() + oracle.kl_loss(mu, log_sigma) / 40
    )
    assert_same(network, actual, expected)


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array])
def test_dgi_descends_pygs_loss(stored):
    view, method = view_of(random_adjacency()), method_of("dgi")
    network, blocks = method.network(Shape(6, 3)), [full_graph_block(view.edges)]
    rows = method.bind(replace(view, features=stored(view.features)), {}).features().rows(NODES)
    torch.manual_seed(1)
    actual = network.loss(blocks, rows, None)
    torch.manual_seed(1)
    x = torch.from_numpy(view.features)
    real, shuffled = network(blocks, x), network(blocks, x[torch.randperm(40)])
    oracle = geometric.DeepGraphInfomax(3, torch.nn.Identity(), None, None)
    oracle.weight = network.discriminator.weight
    assert_same(network, actual, oracle.loss(real, shuffled, real.mean(0).sigmoid()) / 2)


@pytest.mark.parametrize("name", ["dot", "mlp"])
@pytest.mark.parametrize("symmetric", [True, False])
def test_only_a_perceptron_on_ordered_pairs_tells_the_ends_apart(name, symmetric):
    decoder, u, v = build_decoder(name, 8, Pairing(3, symmetric)), *torch.randn(2, 5, 8)
    e = torch.empty(5, 0)
    assert decoder(u, v, e).shape == (5, 3)
    assert torch.allclose(decoder(u, v, e), decoder(v, u, e)) == (symmetric or name == "dot")
