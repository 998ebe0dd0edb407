"""What the peers share: their first weights, their training loops, and sparse features for Cora."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from cases import Call
from torch import Tensor, nn
from torch.nn import functional

Given = dict[str, Tensor]
# DGL's torch is too old for the fused step on a CPU.
Adam = partial(torch.optim.Adam, fused=torch.__version__ >= "2.4")


class Symmetric(torch.autograd.Function):
    """A x, where A is its own transpose. torch's own backward pass would transpose it each time."""

    @staticmethod
    def forward(ctx: Any, matrix: Tensor, x: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix @ x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix @ gradient


def ends(given: Given) -> tuple[Tensor, Tensor]:
    """Each edge's source and destination, by ascending destination."""
    return given["indices"].long(), torch.repeat_interleave(given["indptr"].diff())


def layer_weights(given: Given, number: int) -> Given:
    """Those with which Graphmill starts."""
    prefix = f"layers.{number}.core."
    return {name.removeprefix(prefix): w for name, w in given.items() if name.startswith(prefix)}


def gcn_weights(given: Given) -> nn.ParameterList:
    own = (layer_weights(given, n)[f"linear.{name}"] for n in (0, 1) for name in ("weight", "bias"))
    return nn.ParameterList(weight.clone() for weight in own)


def two_layers(propagate: Callable[[Tensor], Tensor], w: nn.ParameterList, x: Tensor) -> Tensor:
    """A GCN that aggregates on the narrower side of each weight, which `GCNConv` would not."""
    for weight, bias in ((w[0], w[1]), (w[2], w[3])):
        narrows = weight.shape[0] > weight.shape[1]
        x = (propagate(x @ weight) if narrows else propagate(x) @ weight) + bias
        x = x.relu() if weight is w[0] else x
    return x


def gat_layers(given: Given, convolution: Any) -> nn.ModuleList:
    """Of PyG's `GATConv`."""
    layers = nn.ModuleList()
    for w in (layer_weights(given, 0), layer_weights(given, 1)):
        _, heads, width = w["a"].shape
        layers.append(convolution(len(w["linear.weight"]), width, heads, add_self_loops=False))
        own = {"att_dst": w["a"][:1], "att_src": w["a"][1:], "bias": w["bias"]}
        layers[-1].load_state_dict(own | {"lin.weight": w["linear.weight"].T})
    return layers


def epoch(layers: nn.Module, batches: Callable[[], Iterable[tuple[Tensor, Tensor]]]) -> Call:
    """`batches` computes each step's outputs and labels. The call returns the mean loss."""
    optimiser = Adam(layers.parameters(), lr=0.01)

    def call() -> float:
        losses = []
        for output, labels in batches():
            losses.append(loss := functional.cross_entropy(output, labels))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return float(torch.stack(losses).detach().mean())

    return call


def full_batch(given: Given, layers: nn.Module, forward: Callable[[Tensor], Tensor]) -> Call:
    train = given["train"]
    labels = given["labels"][given["train"]]
    return epoch(layers, lambda: [(forward(given["x"])[train], labels)])


def cora_recipe(
    given: Given,
    propagate: Callable[[Tensor], Tensor],
    product: Callable[[Tensor, Tensor], Tensor] | None = None,
    wrapped: Callable[[Any], Any] = lambda forward: forward,
) -> Call:
    """Kipf and Welling's. `product` multiplies the sparse features, given their values, by W."""
    x = given["x"].to_sparse_csr()
    labels = given["labels"]
    structure = x.crow_indices(), x.col_indices()
    values = x.values().clone()
    times = product or (lambda v, w: torch.sparse_csr_tensor(*structure, v, x.shape) @ w)

    @wrapped
    def forward(first: Tensor, second: Tensor, training: bool) -> Tensor:
        h = propagate(times(functional.dropout(values, 0.5, training), first)).relu()
        return propagate(functional.dropout(h, 0.5, training) @ second)

    def fit() -> float:
        first, second = (given[f"layers.{n}.core.linear.weight"].clone() for n in (0, 1))
        optimiser = Adam([first.requires_grad_()], lr=0.01, weight_decay=5e-4)
        optimiser.add_param_group({"params": [second.requires_grad_()], "weight_decay": 0})
        for _ in range(200):
            optimiser.zero_grad()
            output = forward(first, second, True)[given["train"]]
            functional.cross_entropy(output, labels[given["train"]]).backward()
            optimiser.step()
            with torch.no_grad():
                output = forward(first, second, False)[given["validation"]]
                truth = labels[given["validation"]]
                functional.cross_entropy(output, truth).item()
                score = (output.argmax(1) == truth).float().mean().item()
        return score

    return fit
