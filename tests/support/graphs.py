"""Small graphs, and dense float64 forms of them to compare with."""

import numpy as np
import torch

from graphmill.graph.build import Edges, build_relation
from graphmill.graph.record import Events
from graphmill.graph.view import View


def relation(count, pairs, weights=None, directed=False):
    sources, targets = np.array(pairs, int).reshape(-1, 2).T
    weights = None if weights is None else np.array(weights, float)
    return build_relation(
        count, Edges("node", "node", Events(sources, targets, weights), directed)
    )[0].edges


def random_adjacency(count=40, edges=120, weighted=False, directed=False, seed=0):
    """Node 0 is a hub and the last node is isolated."""
    random = np.random.default_rng(seed)
    pairs = random.integers(count - 1, size=(edges, 2))
    pairs[: edges // 5, 1] = 0
    return relation(count, pairs, random.uniform(0.1, 3, edges) if weighted else None, directed)


def view_of(edges, features=6, seed=0):
    x = np.random.default_rng(seed).standard_normal((edges.n_nodes, features), np.float32)
    return View(edges, x, np.ones(edges.n_nodes, bool))


def dense(edges):
    """A[v, u] is the weight of u → v."""
    return torch.from_numpy(edges.to_scipy().toarray()).double()


def normalised(a, normalisation, loops, feature=None):
    """Normalise a dense adjacency matrix as an `Operator` with these fields does."""
    assert feature is None
    a = a + loops * torch.eye(len(a))
    inverse = (1 / a.sum(1)).nan_to_num(posinf=0)
    if normalisation == "symmetric":
        return inverse.sqrt()[:, None] * a * inverse.sqrt()
    return inverse[:, None] * a if normalisation == "mean" else a


def assert_close(actual, expected, tolerance=1e-4):
    actual, expected = (torch.as_tensor(t).detach().cpu().double() for t in (actual, expected))
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def assert_same_function(ours, reference, inputs, device="cpu"):
    """`ours` in float32 equals `reference` in float64, in its value and in every gradient."""
    single = [x.detach().to(device).requires_grad_() for x in inputs]
    double = [x.detach().double().requires_grad_() for x in inputs]
    actual, expected = ours(*single), reference(*double)
    assert_close(actual, expected)
    upstream = torch.randn(expected.shape)
    for gradient, expected_gradient in zip(
        torch.autograd.grad(actual, single, upstream.to(device)),
        torch.autograd.grad(expected, double, upstream.double()),
        strict=True,
    ):
        assert_close(gradient, expected_gradient)


def dense_attention(a, z, own, offered, kept=1):
    """Compute GAT's attention from target logits `own`, source logits `offered` and dropout."""
    e = torch.nn.functional.leaky_relu(own[:, None] + offered, 0.2)
    alpha = (e + (a + torch.eye(len(a))).log()[..., None]).softmax(1)
    return torch.einsum("vuh,uhf->vhf", alpha * kept, z)
