"""PyTorch Geometric's side, with its compiled extensions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from cases import BATCH, BATCH_PARTS, FANOUT, WALK_STEPS, Part, Ways, serve
from peers import (
    Given,
    Symmetric,
    cora_recipe,
    ends,
    epoch,
    full_batch,
    gat_layers,
    gcn_weights,
    layer_weights,
    two_layers,
)
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Data
from torch_geometric.loader import ClusterData, ClusterLoader, NeighborLoader
from torch_geometric.nn import GATConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_sparse import SparseTensor


def _adjacency(given: Given) -> Any:
    sources, destinations = ends(given)
    size = len(given["indptr"]) - 1
    return SparseTensor(row=destinations, col=sources, sparse_sizes=(size, size))


def _propagation(given: Given) -> Any:
    return partial(Symmetric.apply, gcn_norm(_adjacency(given)).to_torch_sparse_csr_tensor())


def gcn_cora(part: Part) -> Ways:
    yield "PyG", cora_recipe(given := part.tensors(), _propagation(given))


def gcn_step(part: Part) -> Ways:
    w = gcn_weights(given := part.tensors())
    yield "PyG", full_batch(given, w, partial(two_layers, _propagation(given), w))


def gat_step(part: Part) -> Ways:
    layers = gat_layers(given := part.tensors(), GATConv)
    edges = torch.stack(_adjacency(given).set_diag().coo()[1::-1])

    def forward(x: Tensor) -> Tensor:
        return layers[1](functional.elu(layers[0](x, edges)), edges)

    yield "PyG", full_batch(given, layers, forward)


def _data(given: Given, **more: Tensor) -> Any:
    return Data(edge_index=torch.stack(ends(given)), num_nodes=len(given["x"]), **more)


def _loader(given: Given, data: Any) -> Any:
    keys = {"input_nodes": given["train"], "batch_size": BATCH, "shuffle": True, "is_sorted": True}
    return NeighborLoader(data, list(FANOUT), **keys)


def neighbor_sampling(part: Part) -> Ways:
    loader = _loader(given := part.tensors(), _data(given))
    yield "PyG", lambda: sum(batch.num_sampled_edges[0] for batch in loader)


def walks(part: Part) -> Ways:
    import torch_cluster  # noqa: F401  It registers the operator.

    given = part.tensors()
    csr = (given["indptr"], given["indices"].long())
    starts = given["indptr"].diff().nonzero()[:, 0]
    yield "PyG", lambda: torch.ops.torch_cluster.random_walk(*csr, starts, WALK_STEPS, 1.0, 1.0)[0]


def _sage(given: Given) -> nn.ModuleList:
    layers = nn.ModuleList()
    for w in (layer_weights(given, 0), layer_weights(given, 1)):
        layers.append(layer := SAGEConv(*w["own.weight"].shape))
        heard = {"lin_l.weight": w["neighbours.weight"].T, "lin_l.bias": w["neighbours.bias"]}
        layer.load_state_dict(heard | {"lin_r.weight": w["own.weight"].T})
    return layers


def sage_epoch(part: Part) -> Ways:
    given = part.tensors()
    loader = _loader(given, _data(given, x=given["x"], y=given["labels"]))

    def steps(layers: nn.ModuleList) -> Iterator[tuple[Tensor, Tensor]]:
        for batch in loader:
            h = batch.x
            edges = batch.edge_index
            sizes = batch.num_sampled_nodes
            for number, layer in enumerate(layers):
                # Trimmed to the hops that this layer needs.
                rows = sum(sizes[: -1 - number])
                edges = edges[:, : sum(batch.num_sampled_edges[: len(layers) - number])]
                h = layer((h, h[:rows]), _as_csr(edges, rows, len(h)))
                h = h if number else h.relu()
            yield h, batch.y[: batch.batch_size]

    yield "PyG", epoch(layers := _sage(given), partial(steps, layers))


def _as_csr(edges: Tensor, rows: int, columns: int) -> Any:
    """Of edges that ascend by their second row."""
    keys = {"sparse_sizes": (rows, columns), "is_sorted": True, "trust_data": True}
    return SparseTensor(row=edges[1], col=edges[0], **keys)


def cluster_epoch(part: Part) -> Ways:
    given = part.tensors()
    train = torch.zeros(len(given["x"]), dtype=torch.bool).index_fill(0, given["train"], True)
    data = _data(given, x=given["x"], y=given["labels"], train=train)
    parts = ClusterData(data, int(given["parts"]), log=False)
    loader = ClusterLoader(parts, batch_size=BATCH_PARTS, shuffle=True)

    def steps(layers: nn.ModuleList) -> Iterator[tuple[Tensor, Tensor]]:
        for batch in loader:
            edges = batch.edge_index
            size = batch.num_nodes
            edges = _as_csr(edges.flip(0), size, size)
            h = layers[1](layers[0](batch.x, edges).relu(), edges)
            yield h[batch.train], batch.y[batch.train]

    yield "PyG", epoch(layers := _sage(given), partial(steps, layers))


if __name__ == "__main__":
    serve(globals())
