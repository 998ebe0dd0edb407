from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from support.graphs import assert_close, dense, normalised, random_adjacency, relation, view_of
from support.methods import MODEL_IDS, MODELS, epoch_outputs, gradients, method_of, prepare
from support.oracles import assert_matches, edge_index
from torch import nn
from torch_geometric import nn as geometric

from graphmill.nn import gat, gcn, gin, sage
from graphmill.nn.network import Shape
from graphmill.sampling.expansion import BlockBuilder, full_graph_block
from graphmill.sampling.hag import PrefixBlock
from graphmill.training.inference import Inference

every_model = pytest.mark.parametrize(("name", "keys"), MODELS, ids=MODEL_IDS)
# Aggregation comes before the weights in one, and after them in the other.
either_side = pytest.mark.parametrize(("inputs", "outputs"), [(4, 6), (9, 6)])
NODES = np.arange(40, dtype=np.int32)


@either_side
@pytest.mark.parametrize("directed", [False, True])
def test_gcn_matches_pyg(device, inputs, outputs, directed):
    edges, oracle = (
        random_adjacency(weighted=True, directed=directed),
        geometric.GCNConv(inputs, outputs),
    )
    pairs = {"linear.weight": "lin.weight", "linear.bias": "bias"}

    def call(x):
        return oracle(x, edge_index(edges), torch.from_numpy(edges.weights).double())

    assert_matches(gcn.GCNConv(inputs, outputs), oracle, pairs, edges, inputs, device, call)


SAGE = {"own.weight": "lin_r.weight", "neighbours.weight": "lin_l.weight"}
SAGE |= {"neighbours.bias": "lin_l.bias"}


@either_side
def test_sage_mean_matches_pyg(device, inputs, outputs):
    layer, oracle = sage.MeanConv(inputs, outputs), geometric.SAGEConv(inputs, outputs)
    assert_matches(layer, oracle, SAGE, random_adjacency(directed=True), inputs, device)


@either_side
def test_sage_gcn_matches_pyg(device, inputs, outputs):
    edges, oracle = random_adjacency(), geometric.SAGEConv(inputs, outputs, root_weight=False)
    looped = torch.cat([edge_index(edges), torch.arange(40).expand(2, -1)], 1)
    pairs = {"linear.weight": "lin_l.weight", "linear.bias": "lin_l.bias"}
    layer = sage.InclusiveMeanConv(inputs, outputs)
    assert_matches(layer, oracle, pairs, edges, inputs, device, lambda x: oracle(x, looped))


def test_sage_pool_matches_pyg(device):
    edges, oracle = random_adjacency(directed=True), geometric.SAGEConv(5, 3, "max", project=True)
    pairs = SAGE | {"pool.weight": "lin.weight", "pool.bias": "lin.bias"}
    assert_matches(sage.PoolConv(5, 3, width=5), oracle, pairs, edges, 5, device)


def test_sage_lstm_matches_torchs_lstm_node_by_node(device):
    edges = random_adjacency(directed=True)
    oracle = nn.ModuleDict(
        {"lstm": nn.LSTM(5, 4), "lin_r": nn.Linear(5, 3), "lin_l": nn.Linear(4, 3)}
    )
    orders = [
        sorted(row, key=lambda node: (-edges.weighted_degrees[node], node * 0x9E3779B1 % 2**32))
        for row in edges.to_scipy().tolil().rows
    ]

    def call(x):
        last = [oracle["lstm"](x[order])[0][-1] if order else x.new_zeros(4) for order in orders]
        return oracle["lin_r"](x) + oracle["lin_l"](torch.stack(last))

    pairs = SAGE | {"gates.weight": "lstm.weight_ih_l0", "gates.bias": "lstm.bias_ih_l0"}
    pairs |= {"recurrent.weight": "lstm.weight_hh_l0"}
    assert_matches(sage.LSTMConv(5, 3, width=4), oracle, pairs, edges, 5, device, call)


@pytest.mark.parametrize("shares_prefixes", [False, True])
def test_sage_lstm_repeats_bit_for_bit_on_two_threads(shares_prefixes):
    # torch divides a gather's gradient among threads only above 32,768 elements.
    block = full_graph_block(random_adjacency(count=700, edges=3000))
    if shares_prefixes:
        block = PrefixBlock.from_block(block)
    layer = sage.LSTMConv(20, 88, width=88)
    x = torch.randn(700, 20, requires_grad=True)
    torch.set_num_threads(2)

    def run():
        outputs = layer(block, x)
        return [outputs, *torch.autograd.grad(outputs.sin().sum(), [x, *layer.parameters()])]

    first = run()
    for _ in range(4):
        torch.testing.assert_close(run(), first, rtol=0, atol=0)


@pytest.mark.parametrize("concat", [True, False])
def test_gat_matches_pyg(device, concat):
    layer = gat.GATConv(5, 6, n_heads=3, concat=concat, settings=gat.Settings())
    oracle = geometric.GATConv(5, 2 if concat else 6, heads=3, concat=concat)
    pairs = {"linear.weight": "lin.weight", "bias": "bias", "a": "att_dst att_src"}
    assert_matches(layer, oracle, pairs, random_adjacency(directed=True), 5, device)


@either_side
def test_gin_matches_pyg(device, inputs, outputs):
    layer = gin.GINConv(inputs, outputs, gin.Settings(width=5, normalisation="none"))
    perceptron = nn.Sequential(nn.Linear(inputs, 5), nn.ReLU(), nn.Linear(5, outputs))
    pairs = {"first.weight": "nn.0.weight", "first.bias": "nn.0.bias", "epsilon": "eps"}
    pairs |= {"second.weight": "nn.2.weight", "second.bias": "nn.2.bias"}
    oracle = geometric.GINConv(perceptron, train_eps=True)
    assert_matches(layer, oracle, pairs, random_adjacency(directed=True), inputs, device)


def test_sgc_matches_pyg():
    view, method = (
        view_of(random_adjacency(), features=150),
        method_of("sgc", {"depth": 3, "width": None}),
    )
    network, oracle = method.network(Shape(150, 4)), geometric.SGConv(150, 4, K=3).double()
    weight, bias = network.parameters()
    oracle.lin.load_state_dict({"weight": weight.T, "bias": bias})
    actual = epoch_outputs(method, view, network, NODES)
    expected = oracle(torch.from_numpy(view.features).double(), edge_index(view.edges))
    assert_close(actual, expected)
    assert_close(gradients(network, actual)[0].T, gradients(oracle, expected)[0])


def test_mlp_matches_its_equation():
    view, method = view_of(random_adjacency()), method_of("mlp")
    network = method.network(Shape(6, 3))
    w1, b1, w2, b2 = (p.double() for p in network.parameters())
    expected = (torch.from_numpy(view.features).double() @ w1 + b1).relu() @ w2 + b2
    actual = epoch_outputs(method, view, network, NODES)
    assert_close(actual, expected)
    for pair in zip(gradients(network, actual), gradients(network, expected), strict=True):
        assert_close(*pair)


def test_backbone_matches_its_equation():
    keys = {"residual": True, "normalisation": "layer", "classifier": True, "bias": False}
    view, method = view_of(random_adjacency()), method_of("gcn", keys | {"unit_features": True})
    network = method.network(Shape(6, 3))
    w = {name.removeprefix("layers."): p.double() for name, p in network.named_parameters()}
    a, x = (
        normalised(dense(view.edges), "symmetric", True),
        torch.from_numpy(view.features).double(),
    )
    x = x / x.abs().sum(1, keepdim=True)
    h = torch.layer_norm(a @ x @ w["0.core.linear.weight"], [8]).relu() + x @ w["0.skip.weight"]
    h = torch.layer_norm(a @ h @ w["1.core.linear.weight"], [8]).relu() + h
    assert_close(epoch_outputs(method, view, network, NODES), h @ w["2.core.weight"])


def test_unit_length_outputs():
    view, method = (
        view_of(random_adjacency()),
        method_of("sage", {"unit_length": True, "width": 32}),
    )
    hidden = method.bind(view, {}).inference(NODES)(method.network(Shape(6, 3))).hidden
    assert_close(hidden.norm(dim=1), torch.ones(40))


# An LSTM depends on the order of its inputs.
UNORDERED = [
    (name, keys) for name, keys in MODELS if name != "hetgnn" and "lstm" not in keys.values()
]


@pytest.mark.parametrize(("name", "keys"), UNORDERED, ids=str)
def test_equivariant_under_renumbering(name, keys):
    view, method = view_of(random_adjacency(weighted=True, directed=True)), method_of(name, keys)
    new = np.random.default_rng(1).permutation(40)
    pairs = new[edge_index(view.edges).T]
    edges = relation(40, pairs, view.edges.weights, directed=True)
    renumbered = replace(view, edges=edges, features=view.features[np.argsort(new)])
    network = method.network(Shape(6, 3))
    outputs = epoch_outputs(method, renumbered, network, NODES)
    assert_close(outputs[new], epoch_outputs(method, view, network, NODES))


@every_model
@pytest.mark.parametrize("seed_nodes", [NODES[5:6], NODES[::7], NODES], ids=len)
@pytest.mark.slow
def test_sparse_features_equal_dense_ones(device, name, keys, seed_nodes):
    view = view_of(random_adjacency(), features=20)
    view.features[view.features < 0.7] = 0
    method = method_of(name, keys | {"residual": True, "unit_features": True}, device=device)
    network = method.network(Shape(20, 3))
    expected = epoch_outputs(method, view, network, seed_nodes)
    thin = replace(view, features=sparse.csr_array(view.features))
    actual = epoch_outputs(method, thin, network, seed_nodes)
    assert_close(actual, expected)
    for pair in zip(gradients(network, actual), gradients(network, expected), strict=True):
        assert_close(*pair)


@every_model
@pytest.mark.parametrize("normalisation", ["none", "batch", "layer", "pair"])
@pytest.mark.parametrize("seed_nodes", [[2], [0, 1, 2]])
def test_no_edges_and_zero_features_stay_finite(name, keys, normalisation, seed_nodes):
    view = view_of(relation(3, []))
    view.features[2] = 0
    keys = keys | {"normalisation": normalisation, "unit_features": True, "depth": 3}
    method = method_of(name, keys | {"dropout": 0.2, "input_dropout": 0.2})
    network = method.network(Shape(6, 2))
    outputs = epoch_outputs(method, view, network, np.array(seed_nodes))
    assert outputs.isfinite().all()
    assert all(gradient.isfinite().all() for gradient in gradients(network, outputs))


@every_model
@pytest.mark.parametrize(
    "option",
    [
        {"depth": 3},
        {"width": 12},
        {"dropout": 0.5},
        {"input_dropout": 0.5},
        {"residual": True},
        {"normalisation": "batch"},
    ],
    ids=str,
)
def test_each_common_option_changes_the_model(name, keys, option):
    def outputs(method):
        torch.manual_seed(0)
        return epoch_outputs(
            method, view_of(random_adjacency()), method.network(Shape(6, 3)), NODES
        )

    keys = {"depth": 2, "residual": False} | keys
    plain, changed = outputs(method_of(name, keys)), outputs(method_of(name, keys | option))
    assert not torch.allclose(plain, changed)


@every_model
@pytest.mark.parametrize("chunk", [1, 100, 10**6])
@pytest.mark.slow
def test_layer_wise_inference_equals_the_forward_pass(device, name, keys, chunk):
    view = view_of(random_adjacency(weighted=True, directed=True))
    method = method_of(name, keys | {"depth": 3, "residual": True, "dropout": 0.5}, device=device)
    network, nodes = method.network(Shape(6, 3)), np.array([30, 2, 39, 11])
    transformed = prepare(method, view)
    features, edges = (
        method.bind(view, transformed).features(),
        method.bind(view, transformed).sampler(nodes).input.edges,
    )
    inferred = Inference(BlockBuilder(edges), features, method.model_settings.hops(), nodes, chunk)(
        network
    )
    *_, hidden, output = network.states(
        [full_graph_block(edges).to(device)] * method.model_settings.hops(), features.rows(NODES)
    )
    assert_close(inferred.output, output.cpu()[nodes])
    assert_close(inferred.hidden, hidden.cpu()[nodes])
