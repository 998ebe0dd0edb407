"""`make bench-gpu`: Graphmill against cuSPARSE and PyTorch Geometric, in one process.

The command line names the study. Without a GPU it runs on the CPU, which checks only this file.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import inputs
import pyarrow as pa
import torch
import with_graphmill
from cases import Call, Case, Part, Ways, measure
from comparison import Rows, compared, medians, require_agreement
from peers import (
    Given,
    Symmetric,
    cora_recipe,
    ends,
    full_batch,
    gat_layers,
    gcn_weights,
    two_layers,
)
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GATConv, SimpleConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, to_torch_csr_tensor

from graphmill.sampling.block import Block, Operator
from graphmill.sampling.expansion import whole_block
from graphmill.tables.writing import write_csv
from graphmill.training.devices import choose_device

DEVICE = choose_device("auto")
WIDTHS = (16, 64, 256)
SUMMED = [Part(name, "gcn", width) for name in ("arxiv-sized", "reddit-sized") for width in WIDTHS]


def _given(part: Part) -> Given:
    arrays = inputs.arrays_of(inputs.trial_of(part))
    return {name: torch.as_tensor(array, device=DEVICE) for name, array in arrays.items()}


def _both_passes(part: Part, rows: int, product: Callable[[Tensor], Tensor]) -> Call:
    x, upstream = (tensor.to(DEVICE) for tensor in part.operands(rows))

    def call() -> tuple[Tensor, ...]:
        gradient = torch.autograd.grad(y := product(x), x, upstream[: len(y)])[0]
        gradient[0, 0].item()  # which waits for the device
        return y, gradient

    return call


def _summing(part: Part, block: Block) -> Call:
    return _both_passes(part, len(block.nodes), partial(block.aggregate, Operator("sum")))


def our_aggregate(part: Part) -> Ways:
    trial = inputs.trial_of(part)
    block = whole_block(trial.view("whole").edges).to(DEVICE, trial.estimator.context.accelerations)
    yield "graphmill", _summing(part, block)


def their_aggregate(part: Part) -> Ways:
    given = _given(part)
    indptr = given["indptr"].int()
    ones = torch.ones(len(given["indices"]), device=DEVICE)
    matrix = torch.sparse_csr_tensor(indptr, given["indices"], ones, (len(indptr) - 1,) * 2)
    yield "cuSPARSE", _both_passes(part, len(indptr) - 1, partial(Symmetric.apply, matrix))


def _propagations(given: Given) -> dict[str, Any]:
    size = len(given["x"])
    edges, weights = gcn_norm(torch.stack(ends(given)), num_nodes=size)
    listed = partial(SimpleConv(), edge_index=edges, edge_weight=weights)
    return {
        "PyG, CSR": partial(Symmetric.apply, to_torch_csr_tensor(edges, weights, size)),
        "PyG, compiled": torch.compile(listed),
        "PyG, edge lists": listed,
    }


def their_gcn_cora(part: Part) -> Ways:
    given = _given(part)
    x = given["x"].to_sparse_csr()
    columns = x.col_indices()
    starts = x.crow_indices()[:-1]

    def bagged(values: Tensor, w: Tensor) -> Tensor:
        return functional.embedding_bag(columns, w, starts, mode="sum", per_sample_weights=values)

    for way, propagate in _propagations(given).items():
        yield f"{way}, CSR features", cora_recipe(given, propagate)
        yield f"{way}, embedding bag", cora_recipe(given, propagate, bagged)


def their_gcn_step(part: Part) -> Ways:
    for way, propagate in _propagations(given := _given(part)).items():
        w = gcn_weights(given)
        yield way, full_batch(given, w, partial(two_layers, propagate, w))


def their_gat_step(part: Part) -> Ways:
    given = _given(part)
    edges = add_self_loops(torch.stack(ends(given)), num_nodes=len(given["x"]))[0]

    def forward(layers: Any, x: Tensor) -> Tensor:
        return layers[1](functional.elu(layers[0](x, edges)), edges)

    for way, run in (("PyG, edge lists", forward), ("PyG, compiled", torch.compile(forward))):
        layers = gat_layers(given, GATConv).to(DEVICE)
        yield way, full_batch(given, layers, partial(run, layers))


def with_and_without_hag(part: Part) -> Ways:
    trial = inputs.trial_of(part)
    with inputs.trainer_of(trial).loader.epoch(0) as steps:
        block = next(steps).blocks[0]
    plain = Block(block.csr, block.nodes, block.edges, block.degrees, reused=True)
    yield from (("HAG", _summing(part, block)), ("plain", _summing(part, plain)))


def measured(case: Case, side: Callable[[Part], Ways]) -> Rows:
    rows = (row for part in case.parts for row in measure(case, part, side(part)))
    return [{"case": case.work} | row for row in rows]


CONTESTS = [
    (Case("aggregate", SUMMED, 1e-3), our_aggregate, their_aggregate),
    (Case("gcn_cora", [Part("cora", "gcn")], 0.04), with_graphmill.gcn_cora, their_gcn_cora),
    (
        Case("gcn_step", [Part("reddit-sized", "gcn")], 1e-3),
        with_graphmill.gcn_step,
        their_gcn_step,
    ),
    (Case("gat_step", [Part("arxiv-sized", "gat")], 1e-3), with_graphmill.gat_step, their_gat_step),
]
WITHOUT_PEERS = [
    (Case("sage_epoch", [Part("products-sized", "sage")], 0), with_graphmill.sage_epoch),
    (
        Case("aggregate_hag", [Part("squirrel-filtered", "gcn", w) for w in WIDTHS], 0),
        with_and_without_hag,
    ),
]


def main() -> None:
    inputs.STUDY = Path(sys.argv[1])
    table = []
    details = Rows()
    for case, our_side, their_side in CONTESTS:
        ours = measured(case, our_side)
        peers = measured(case, their_side)
        require_agreement(ours, peers, case.tolerance)
        table.append(compared(ours, peers))
        details += medians(ours + peers)
    details += [row for case, side in WITHOUT_PEERS for row in medians(measured(case, side))]
    card = {"card": torch.cuda.get_device_name(DEVICE) if DEVICE.type == "cuda" else "none"}
    for name, rows in (("gpu", table), ("gpu-details", details)):
        write_csv(f"reports/benchmarks/{name}.csv", pa.Table.from_pylist([r | card for r in rows]))


if __name__ == "__main__":
    main()
