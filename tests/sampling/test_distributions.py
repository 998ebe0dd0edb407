"""Each sampler draws from its stated distribution, and each unbiased one converges on the truth."""

import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from support.graphs import (
    assert_close,
    assert_same_function,
    dense,
    normalised,
    random_adjacency,
    relation,
    view_of,
)
from support.methods import batches_of, epoch_outputs, method_of, prepare, sampler_of
from torch.nn.functional import elu

from graphmill.nn.network import Shape
from graphmill.ops.cpu.draws import pps_sample_weights
from graphmill.ops.cpu.random import key_of
from graphmill.ops.dots import edge_dots
from graphmill.sampling.block import Operator
from graphmill.sampling.expansion import full_graph_block

pytestmark = pytest.mark.slow

DRAWS = 2000
VIEW = view_of(random_adjacency(14, 40, weighted=True))
SEED_NODES = np.array([0, 3, 13], np.int32)  # a hub, an ordinary node and an isolated one
A = dense(VIEW.edges)
SYMMETRIC, MEAN = Operator("symmetric", True), Operator("mean", True)


def matrices(sampler, operator=Operator("sum"), draws=DRAWS):  # noqa: B008
    """(draws, seed_nodes, nodes): the last hop's matrix in each of many batches."""
    seed_nodes, eye = sampler.input.seed_nodes, torch.eye(sampler.input.edges.n_nodes)
    blocks = (sampler.batch(seed_nodes, key_of(n)).blocks[-1] for n in range(draws))
    return torch.stack([b.aggregate(operator, eye[b.nodes]).detach() for b in blocks]).double()


def assert_frequencies(hits, chances):
    chances = torch.as_tensor(chances).double().clamp(0, 1)
    margin = 4.5 * (chances * (1 - chances) / len(hits)).sqrt() + 1e-6
    assert ((hits.double().mean(0) - chances).abs() <= margin).all()


def capped(weights, size):
    """min(1, c weights) with the sum `size`, by bisection."""
    low, high = 0.0, 1e9
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if (middle * weights).clamp(max=1).sum() < size else (low, middle)
        )
    return (high * weights).clamp(max=1)


def inclusion_in_two_draws(weights):
    p = weights / weights.sum()
    return p + p * ((p / (1 - p)).sum() - p / (1 - p))


def train_policy(sampler, x, loss, steps):
    for step in range(steps):
        batch = sampler.batch(sampler.input.seed_nodes, key_of(1, step))
        (block,) = batch.blocks
        loss(block.aggregate(SYMMETRIC, x[block.nodes])).backward()
        sampler.learn(batch)


UNBIASED = [
    ("neighbor", {"fanout": [2], "degree_exponent": 0.5}),
    ("neighbor", {"fanout": [2], "by_weight": True}),
    ("labor", {"fanout": [2]}),
    ("fastgcn", {"layer_size": 5}),
    ("ladies", {"layer_size": 3, "estimator": "unbiased"}),
    ("asgcn", {"layer_size": 5, "policy_rate": 0.1}),
    ("gcnbs", {"fanout": [2]}),
]
BIASED = [
    ("fastgcn", {"layer_size": 5, "estimator": "authors"}),
    ("ladies", {"layer_size": 3, "estimator": "authors"}),
    ("pass", {"fanout": [2], "candidates": 3}),
]


@pytest.mark.parametrize(("name", "keys"), UNBIASED + BIASED, ids=str)
def test_exactly_the_estimators_called_unbiased_converge(name, keys):
    sampler = sampler_of(VIEW, name, SEED_NODES, hops=1, **keys)
    train_policy(sampler, torch.randn(14, 3, requires_grad=True), torch.sum, 30)
    drawn = matrices(sampler, SYMMETRIC)
    assert drawn.std(0).max() > 0.01
    distance = (drawn.mean(0) - normalised(A, *SYMMETRIC)[SEED_NODES]).abs()
    converges = (distance <= 4.5 * drawn.std(0) / DRAWS**0.5 + 1e-5).all()
    assert converges == ((name, keys) in UNBIASED)


@pytest.mark.parametrize(
    ("weights", "size", "expected"),
    [
        ([1, 1, 1, 1], 2, [0.5] * 4),
        ([100, 10, 1, 3, 0], 3, [1, 1, 0.25, 0.75, 0]),
        ([5, 0, 1e-9], 2, [1, 0, 1]),
        ([0, 0], 1, [0, 0]),
        ([2, 2], 2, [1, 1]),
    ],
)
def test_proportional_subsets(weights, size, expected):
    rows, indptr = np.arange(DRAWS), len(weights) * np.arange(DRAWS + 1)
    drawn = pps_sample_weights(indptr, np.tile(weights, DRAWS), rows, size, key_of(0))
    drawn = torch.from_numpy(drawn).reshape(DRAWS, -1)
    assert_frequencies(drawn > 0, expected)
    assert ((drawn > 0).sum(1) == sum(expected)).all()
    assert_close(drawn.amax(0) * torch.tensor(expected), np.array(expected) > 0)


def test_neighbor_by_weight_keeps_edges_in_proportion():
    sampler = sampler_of(VIEW, "neighbor", SEED_NODES[:1], hops=1, fanout=[3], by_weight=True)
    assert_frequencies(matrices(sampler)[:, 0] > 0, capped(A[0], 3))


def test_neighbor_fanout_grows_with_the_degree():
    view = view_of(random_adjacency(200, 2000))
    sampler = sampler_of(view, "neighbor", np.arange(200), hops=1, fanout=[4], degree_exponent=0.5)
    degrees = view.edges.weighted_degrees.astype(float)
    expected = np.minimum(degrees, np.ceil(4 * np.sqrt(degrees / degrees.mean())))
    assert np.array_equal((matrices(sampler, draws=1)[0] > 0).sum(1), expected)
    assert expected.max() > 10


def test_labor_keeps_each_edge_by_its_fanout_and_shares_the_draws():
    kept = matrices(sampler_of(VIEW, "labor", np.arange(13), hops=1, fanout=[2])) > 0
    chances = (A[:13] > 0) * (2 / (A[:13] > 0).sum(1, keepdim=True)).clamp(max=1)
    assert_frequencies(kept, chances)
    # One number per source: it is in the layer as often as its likeliest edge is.
    assert_frequencies(kept.any(1), chances.amax(0))


def test_fastgcn_draws_by_squared_column_norms():
    drawn = matrices(sampler_of(VIEW, "fastgcn", SEED_NODES, hops=1, layer_size=5))
    q = normalised(A, *SYMMETRIC).square().sum(0)
    q, linked = q / q.sum(), A[0] > 0
    times = (drawn[:, 0] / A[0] * 5 * q)[:, linked]
    assert_close(times, times.round())
    observed = [*times.round().sum(0), 5 * DRAWS - times.round().sum()]
    assert chisquare(observed, 5 * DRAWS * np.r_[q[linked], q[~linked].sum()]).pvalue > 0.001


def test_fastgcn_as_its_authors_coded_it():
    sampler = sampler_of(VIEW, "fastgcn", SEED_NODES, hops=1, layer_size=2, estimator="authors")
    drawn, exact = matrices(sampler, SYMMETRIC), normalised(A, *SYMMETRIC)
    q, kept = exact.norm(dim=0) / exact.norm(dim=0).sum(), drawn.sum(1) > 0
    assert_frequencies(kept, inclusion_in_two_draws(q * (exact[SEED_NODES].sum(0) > 0)))
    assert_close(drawn, exact[SEED_NODES] * (kept / (2 * q))[:, None])


@pytest.mark.parametrize(
    ("model", "keys", "precomputed"),
    [
        ("gcn", {"unit_features": True}, True),
        ("sage", {"aggregator": "gcn"}, True),
        ("gcn", {"residual": True}, False),
        ("gat", {}, False),
    ],
)
def test_fastgcn_first_layer_is_exact(model, keys, precomputed):
    method, full = method_of(model, keys, "fastgcn", {"layer_size": 4}), method_of(model, keys)
    transformed, network = prepare(method, VIEW), method.network(Shape(6, 3))
    batch = batches_of(method.bind(VIEW, transformed).sampler(SEED_NODES))[0]
    assert (len(batch.blocks[0].edges) == 0) == precomputed
    hidden = next(
        network.states(
            batch.blocks, method.bind(VIEW, transformed).features().rows(batch.input_nodes)
        )
    )
    assert_close(
        hidden, full.bind(VIEW, {}).inference(batch.blocks[1].nodes.numpy())(network).hidden
    )
    evaluated = method.bind(VIEW, transformed).inference(SEED_NODES)(network).output
    assert_close(evaluated, epoch_outputs(full, VIEW, network, SEED_NODES))


def test_ladies_keeps_neighbours_by_their_squared_share():
    sampler = sampler_of(VIEW, "ladies", SEED_NODES, hops=1, layer_size=3, estimator="unbiased")
    kept = matrices(sampler, MEAN).sum(1) > 0
    p = normalised(A, *MEAN)[SEED_NODES].square().sum(0)
    p[SEED_NODES] = 0
    assert_frequencies(kept, capped(p, 3) + torch.isin(torch.arange(14), torch.tensor(SEED_NODES)))
    assert (kept.sum(1) == 6).all()


def test_ladies_as_its_authors_coded_it():
    sampler = sampler_of(VIEW, "ladies", SEED_NODES, hops=1, layer_size=2, estimator="authors")
    drawn, rows = matrices(sampler, MEAN), normalised(A, *MEAN)[SEED_NODES]
    p, kept = rows.square().sum(0), drawn.sum(1) > 0
    chances = inclusion_in_two_draws(p)
    chances[SEED_NODES] = 1
    assert_frequencies(kept, chances)
    weighted = rows * (kept / p).nan_to_num()[:, None]
    assert_close(drawn, weighted / weighted.sum(2, keepdim=True))


def test_asgcn_draws_by_its_policy():
    sampler = sampler_of(VIEW, "asgcn", SEED_NODES, hops=1, layer_size=1)
    sampler.policy.data.normal_(std=3)
    x = torch.from_numpy(VIEW.features / np.abs(VIEW.features).sum(1, keepdims=True))
    a, b = (x @ sampler.policy.detach()).T
    q = normalised(A, *SYMMETRIC)[SEED_NODES].norm(dim=0)
    q = q * (elu(a + b[SEED_NODES].mean()) + 1) * (elu(a) + 1)
    assert_frequencies(matrices(sampler).sum(1) > 0, q / q.sum() * (A[SEED_NODES].sum(0) > 0))


def star_with_loud_leaves():
    """Leaves 1 to 4 of 20 differ from the rest in a feature, and send messages of 10, not 0.1."""
    view = view_of(relation(21, [(0, leaf) for leaf in range(1, 21)]), features=2)
    loud = (np.arange(21) > 0) & (np.arange(21) <= 4)
    view.features[:] = np.c_[loud, ~loud]
    view.features[0] = 1
    return view, torch.tensor(
        np.where(loud, 10, 0.1)[:, None], dtype=torch.float32, requires_grad=True
    )


@pytest.mark.parametrize(
    ("name", "keys"),
    [("asgcn", {"layer_size": 4, "policy_rate": 0.05}), ("gcnbs", {"fanout": [4]})],
    ids=str,
)
def test_learning_lowers_the_variance(name, keys):
    view, x = star_with_loud_leaves()
    sampler = sampler_of(view, name, np.array([0]), hops=1, **keys)

    def variance():
        return (matrices(sampler, SYMMETRIC, 500) @ x.detach().double()).var()

    before = variance()
    train_policy(sampler, x, torch.sum, 300)
    assert variance() < before / 2


def test_gcnbs_draws_by_its_weights_and_spares_small_rows():
    sampler = sampler_of(VIEW, "gcnbs", SEED_NODES[:1], hops=1, fanout=[2])
    sampler.theta[:] = np.random.default_rng(0).normal(size=len(sampler.theta))
    degree = VIEW.edges.indptr[1]
    q = 0.6 * torch.from_numpy(sampler.theta[:degree]).softmax(0) + 0.4 / degree
    assert_frequencies(matrices(sampler)[:, 0, A[0] > 0] > 0, capped(q, 2))
    whole = sampler_of(VIEW, "gcnbs", SEED_NODES, hops=1, fanout=["all"])
    train_policy(whole, torch.randn(14, 3, requires_grad=True), torch.sum, 2)
    assert not whole.theta.any()


def test_pass_draws_by_its_policy_and_averages_the_distinct():
    view = view_of(random_adjacency(14, 40))
    sampler = sampler_of(view, "pass", SEED_NODES[:1], hops=1, fanout=[3], policy_width=2)
    x = torch.from_numpy(view.features / np.abs(view.features).sum(1, keepdims=True))
    (z1, z2), c = (x @ sampler.w.data.normal_(std=2)).split(2, dim=1), sampler.a.data.softmax(0)
    linked = dense(view.edges)[0] > 0
    q = (c[0] * z1 @ z1[0] + c[1] * z2 @ z2[0] + c[2] / linked.sum()).relu() * linked
    drawn = matrices(sampler, Operator("mean"))[:, 0]
    assert_frequencies(drawn > 0, 1 - (1 - q / q.sum()) ** 3)
    assert_close(drawn, (drawn > 0) / (drawn > 0).sum(1, keepdim=True))


@pytest.mark.parametrize("sign", [1, -1])
def test_pass_learns_to_draw_the_neighbours_that_lower_the_loss(sign):
    view, x = star_with_loud_leaves()
    sampler = sampler_of(view, "pass", np.array([0]), hops=1, fanout=[4])
    sampler.w.data *= 0.1
    train_policy(sampler, x, lambda y: sign * y.sum(), 300)
    loud = matrices(sampler, Operator("mean"), 300)[:, 0, 1:5].sum(1).mean()
    assert loud < 0.05 if sign == 1 else loud > 0.8


def test_entry_dots():
    csr, (rows, columns) = full_graph_block(VIEW.edges).csr, A.nonzero().T
    inputs = [torch.randn(14, 5), torch.randn(14, 5)]
    assert_same_function(
        lambda *x: edge_dots(csr, *x), lambda a, b: (a @ b.T)[rows, columns], inputs
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_shadow_scope_is_the_top_of_personalised_pagerank(weighted):
    view = view_of(random_adjacency(weighted=weighted))
    scopes = sampler_of(view, "shadow", SEED_NODES, size=6, tolerance=1e-9).input.transformed[
        "scopes"
    ]
    lazy = (torch.eye(40) + normalised(dense(view.edges), "mean", False)) / 2
    ranks = torch.linalg.inv(torch.eye(40) - 0.85 * lazy).fill_diagonal_(0)
    for node, (first, last) in enumerate(itertools.pairwise(scopes["indptr"][:40])):
        assert_close(ranks[node, scopes["indices"][first:last]], ranks[node].topk(6).values)
    assert scopes["indptr"][39] == scopes["indptr"][40]


def test_shadow_khop_scope():
    view = view_of(random_adjacency(edges=60))
    graph = nx.from_scipy_sparse_array(view.edges.to_scipy())
    for fanout in ([99, 99], [2, 1]):
        made = sampler_of(view, "shadow", SEED_NODES, scope="khop", fanout=fanout)
        scopes = made.input.transformed["scopes"]
        for node, (first, last) in enumerate(itertools.pairwise(scopes["indptr"])):
            scope, ball = (
                set(scopes["indices"][first:last]),
                set(nx.ego_graph(graph, node, 2)) - {node},
            )
            assert scope == ball if fanout[0] == 99 else scope <= ball
            assert fanout[0] == 99 or min(2, graph.degree(node)) <= len(scope) <= 4


@pytest.mark.parametrize("depth", [1, 5])
def test_shadow_runs_each_target_on_its_own_subgraph(device, depth):
    view = view_of(random_adjacency(weighted=True, directed=True))
    method = method_of("gcn", {"depth": depth}, "shadow", {"size": 5, "batch_size": 2}, device)
    transformed, network = prepare(method, view), method.network(Shape(6, 3))
    trained = epoch_outputs(method, view, network, SEED_NODES)
    assert_close(method.bind(view, transformed).inference(SEED_NODES)(network).output, trained)
    for target, output in zip(SEED_NODES, trained, strict=True):
        nodes = np.r_[
            target,
            transformed["scopes"]["indices"][slice(*transformed["scopes"]["indptr"][target:][:2])],
        ]
        a = normalised(dense(view.edges)[nodes][:, nodes], *SYMMETRIC)
        h = torch.from_numpy(view.features[nodes]).double()
        for number, weight in enumerate(list(network.parameters())[::2]):
            h = a @ (h.relu() if number else h) @ weight.cpu().double()
        assert_close(output, h[0])


def test_diagonal_enhancement_holds_in_training_and_evaluation():
    method = method_of(
        "sage", {"aggregator": "gcn", "depth": 1}, "cluster", {"parts": 1, "diagonal": 2}
    )
    network, a = method.network(Shape(6, 3)), normalised(A, *MEAN)
    x, weight = torch.from_numpy(VIEW.features).double(), next(network.parameters()).double()
    expected = ((a + 2 * a.diag().diag()) @ x @ weight)[SEED_NODES]
    assert_close(epoch_outputs(method, VIEW, network, SEED_NODES), expected)
    assert_close(method.bind(VIEW, {}).inference(SEED_NODES)(network).output, expected)
