"""`make bench-gpu`: Graphmill against cuSPARSE and PyTorch Geometric.

The command line names the study, which is measured with its accelerations and without. A case that
fails does not stop the others. Without a GPU it runs on the CPU, which checks only this file.
"""

import multiprocessing
import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import inputs
import pyarrow as pa
import torch
import with_graphmill
import yaml
from cases import FOLDER, Call, Case, Part, Ways, measure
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

from graphmill.io.writing import write_csv
from graphmill.sampling.block import Block, Operator
from graphmill.sampling.expansion import full_graph_block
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
    block = full_graph_block(trial.view("whole").edges).to(
        DEVICE, trial.estimator.context.accelerations
    )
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
    plain = Block(block.csr, block.nodes, block.edges, block.degrees, is_reused=True)
    yield from (("HAG", _summing(part, block)), ("plain", _summing(part, plain)))


Side = Callable[[Part], Ways]
HAG_PARTS = [Part("squirrel-filtered", "gcn", width) for width in WIDTHS]
# Each case, with Graphmill's side and the peers' if there is one.
CONTESTS: list[tuple[Case, Side, Side | None]] = [
    (Case("aggregate", SUMMED, 1e-3), our_aggregate, their_aggregate),
    (Case("gcn_cora", [Part("cora", "gcn")], 0.04), with_graphmill.gcn_cora, their_gcn_cora),
    (
        Case("gcn_step", [Part("reddit-sized", "gcn")], 1e-3),
        with_graphmill.gcn_step,
        their_gcn_step,
    ),
    (Case("gat_step", [Part("arxiv-sized", "gat")], 1e-3), with_graphmill.gat_step, their_gat_step),
    (Case("sage_epoch", [Part("products-sized", "sage")], 0), with_graphmill.sage_epoch, None),
    (Case("aggregate_hag", HAG_PARTS, 0), with_and_without_hag, None),
]


def _measured_here(study: Path, case: Case, side: Side) -> Rows:
    inputs.STUDY = study
    rows = (row for part in case.parts for row in measure(case, part, side(part)))
    return [{"case": case.work} | row for row in rows]


def measured(study: Path, case: Case, side: Side) -> Rows:
    """In a process of its own, because one error of CUDA spoils all later calls."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured_here, study, case, side).result()


def without_accelerations(study: Path) -> Path:
    keys = yaml.safe_load(study.read_bytes())
    for experiment in keys["experiments"]:
        experiment["training"]["accelerate"] = []
    FOLDER.mkdir(parents=True, exist_ok=True)
    plain = FOLDER / study.name
    plain.write_text(yaml.safe_dump(keys))
    return plain


@contextmanager
def noting_failure(name: str, failures: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception:
        traceback.print_exc()
        failures.append(name)


def main(study: Path) -> None:
    studies = {"default": without_accelerations(study), "accelerated": study}
    tables = {"gpu": Rows(), "gpu-details": Rows()}
    failures: list[str] = []
    for case, our_side, their_side in CONTESTS:
        peers = Rows()
        with noting_failure(f"{case.work} (peers)", failures):
            peers = measured(study, case, their_side) if their_side else []
            tables["gpu-details"] += [{"path": "peer"} | row for row in medians(peers)]
        for path, file in studies.items():
            with noting_failure(f"{case.work} ({path})", failures):
                ours = measured(file, case, our_side)
                tables["gpu-details"] += [{"path": path} | row for row in medians(ours)]
                if peers:
                    require_agreement(ours, peers, case.tolerance)
                    tables["gpu"].append({"path": path} | compared(ours, peers))
    card = {"card": torch.cuda.get_device_name(DEVICE) if DEVICE.type == "cuda" else "none"}
    for name, rows in tables.items():
        write_csv(f"reports/benchmarks/{name}.csv", pa.Table.from_pylist([r | card for r in rows]))
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
