"""Comparing a layer with another implementation of it."""

import numpy as np
import torch
from support.graphs import assert_close

from graphmill.nn.network import Layer
from graphmill.sampling.expansion import full_graph_block


def edge_index(edges):
    return torch.from_numpy(np.stack([edges.indices, edges.targets()])).long()


def assert_matches(layer, oracle, pairs, edges, inputs, device, call=None):
    """Copy each of our parameters to the oracle, then compare values and all gradients.

    `pairs` maps our names to the oracle's, whose matrices are transposed. Its others are zeroed.
    """
    ours, theirs = (
        dict(layer.to(device).named_parameters()),
        dict(oracle.double().named_parameters()),
    )
    assert set(pairs) == set(ours)

    def translate(tensor, names):
        tensor = tensor.T if tensor.dim() == 2 else tensor
        return zip(names.split(), tensor if " " in names else [tensor], strict=True)

    with torch.no_grad():
        for parameter in theirs.values():
            parameter.zero_()
        for name, parameter in ours.items():
            for other, values in translate(parameter.normal_(std=0.4), pairs[name]):
                theirs[other].copy_(values)

    x = torch.randn(edges.n_nodes, inputs, device=device, requires_grad=True)
    double = x.detach().cpu().double().requires_grad_()
    wrapped = Layer(layer, 0)
    actual = wrapped([full_graph_block(edges).to(device)] * wrapped.hops, x)
    expected = call(double) if call else oracle(double, edge_index(edges))
    assert_close(actual, expected)
    actual.sin().sum().backward()
    expected.sin().sum().backward()
    assert_close(x.grad, double.grad, 5e-4)
    for name, parameter in ours.items():
        for other, gradient in translate(parameter.grad, pairs[name]):
            assert_close(gradient.flatten(), theirs[other].grad.flatten(), 5e-4)
