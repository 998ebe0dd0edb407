"""DGL's side."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import dgl
import torch
from cases import BATCH, FANOUT, THREADS, WALK_STEPS, Part, Ways, serve
from peers import (
    Given,
    cora_recipe,
    ends,
    epoch,
    full_batch,
    gcn_weights,
    layer_weights,
    two_layers,
)
from torch import Tensor, nn
from torch.nn import functional


def _graph(given: Given, loops: bool = False) -> Any:
    graph = dgl.graph(ends(given), num_nodes=len(given["indptr"]) - 1)
    graph = dgl.add_self_loop(graph) if loops else graph
    graph.create_formats_()
    return graph


def _propagation(given: Given) -> Any:
    """Â x with the degrees computed once, which DGL's own layer would do at each call."""
    graph = _graph(given, loops=True)
    scale = graph.in_degrees().float().rsqrt()[:, None]
    return lambda x: scale * dgl.ops.copy_u_sum(graph, scale * x)


def gcn_cora(part: Part) -> Ways:
    yield "DGL", cora_recipe(given := part.tensors(), _propagation(given))


def gcn_step(part: Part) -> Ways:
    w = gcn_weights(given := part.tensors())
    yield "DGL", full_batch(given, w, partial(two_layers, _propagation(given), w))


def gat_step(part: Part) -> Ways:
    given = part.tensors()
    layers = nn.ModuleList()
    graph = _graph(given, loops=True)
    for w in (layer_weights(given, 0), layer_weights(given, 1)):
        _, heads, width = w["a"].shape
        layers.append(layer := dgl.nn.GATConv(len(w["linear.weight"]), width, heads))
        scores = {"attn_r": w["a"][:1], "attn_l": w["a"][1:]}
        layer.load_state_dict(scores | {"fc.weight": w["linear.weight"].T, "bias": w["bias"]})

    def forward(x: Tensor) -> Tensor:
        return layers[1](graph, functional.elu(layers[0](graph, x).flatten(1))).mean(1)

    yield "DGL", full_batch(given, layers, forward)


def _batches(given: Given, graph: Any) -> Iterator[tuple[Tensor, Tensor, list[Any]]]:
    sampler = dgl.dataloading.NeighborSampler(FANOUT[::-1])
    for targets in given["train"][torch.randperm(len(given["train"]))].split(BATCH):
        yield sampler.sample_blocks(graph, targets)


def neighbor_sampling(part: Part) -> Ways:
    graph = _graph(given := part.tensors())
    yield "DGL", lambda: sum(blocks[-1].num_edges() for *_, blocks in _batches(given, graph))


def walks(part: Part) -> Ways:
    graph = _graph(part.tensors())
    starts = graph.in_degrees().nonzero()[:, 0]
    yield "DGL", lambda: dgl.sampling.random_walk(graph, starts, length=WALK_STEPS)[0]


def sage_epoch(part: Part) -> Ways:
    graph = _graph(given := part.tensors())
    layers = nn.ModuleList()
    for w in (layer_weights(given, 0), layer_weights(given, 1)):
        layers.append(layer := dgl.nn.SAGEConv(*w["own.weight"].shape, "mean"))
        own = {"fc_self.weight": w["own.weight"].T, "fc_self.bias": w["neighbours.bias"]}
        layer.load_state_dict(own | {"fc_neigh.weight": w["neighbours.weight"].T})

    def steps() -> Iterator[tuple[Tensor, Tensor]]:
        for inputs, targets, blocks in _batches(given, graph):
            h = layers[0](blocks[0], given["x"].index_select(0, inputs)).relu()
            yield layers[1](blocks[1], h), given["labels"][targets]

    yield "DGL", epoch(layers, steps)


if __name__ == "__main__":
    dgl.utils.set_num_threads(THREADS)
    serve(globals())
