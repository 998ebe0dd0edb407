"""What a HAG saves in additions and in time, across capacities: `make bench-hag`.

A pass is one sum aggregation of the whole graph, forward and backward, with its output allocated.
The plain kernel and the HAG take turns, and each time is a median. Compilation is left out.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from types import ModuleType
from typing import Any

import numba
import pyarrow as pa
import torch

from graphmill.graph.view import WHOLE_VIEW, View
from graphmill.io.writing import write_csv
from graphmill.ops.stopwatch import stopwatch
from graphmill.sampling.block import Block, Operator
from graphmill.sampling.expansion import full_graph_block
from graphmill.sampling.hag import with_hag
from graphmill.storage.splits import read_view
from graphmill.study.plan import Plan
from graphmill.study.resolve import load_study
from graphmill.transforms import shared_consumers, shared_sources
from graphmill.transforms.hag import Capacity, additions
from graphmill.transforms.pair_search import Limit, merge_pairs

WIDTHS = (16, 64, 128, 256)
SEARCHES = [(shared_sources, capacity) for capacity in (0.25, 1, 4, "auto")]
SEARCHES += [(shared_consumers, capacity) for capacity in (0.25, "auto")]
SECONDS = 0.2
FEWEST_PASSES = 3
LARGE = 10**7  # entries from which only the search is timed
PASSES_PER_EPOCH = 2  # a network of two layers


def pass_ms(blocks: tuple[Block, Block], width: int) -> list[float]:
    x = torch.randn(len(blocks[0].nodes), width, requires_grad=True)
    upstream = torch.randn_like(x)

    def one_pass(block: Block) -> tuple[torch.Tensor, ...]:
        y = block.aggregate(Operator("sum"), x)
        return y, *torch.autograd.grad(y, x, upstream)

    torch.testing.assert_close(*map(one_pass, blocks), rtol=1e-4, atol=1e-2)
    times: tuple[list[float], ...] = ([], [])
    while len(times[0]) < FEWEST_PASSES or sum(times[0]) < SECONDS:
        for block, own in zip(blocks, times, strict=True):
            start = time.perf_counter()
            one_pass(block)
            own.append(time.perf_counter() - start)
    return [1000 * median(own) for own in times]


def measure(view: View, method: ModuleType, capacity: Any) -> Iterator[dict[str, Any]]:
    plain = full_graph_block(view.edges)
    for width in WIDTHS:
        if capacity == "auto" or width == WIDTHS[0]:
            with stopwatch() as watch:
                hag = method.compute(view, capacity, width)
                search = watch.seconds
        plain_ms, hag_ms = pass_ms((plain, with_hag(plain, hag)), width)
        saved = PASSES_PER_EPOCH * (plain_ms - hag_ms) / 1000 * bool(hag.intermediates)
        yield {
            "construction": method.__name__.rpartition("_")[2],
            "capacity": str(capacity),
            "width": width,
            "threads": numba.get_num_threads(),
            "intermediates": hag.intermediates,
            "fewer_additions": additions(view.edges.indptr) / additions(hag.indptr),
            "plain_ms": plain_ms,
            "hag_ms": hag_ms,
            # Without intermediates both sides run the same kernel, and a ratio would be noise.
            "faster": plain_ms / hag_ms if hag.intermediates else None,
            "search_seconds": search,
            "epochs_to_repay": round(search / saved) if saved > 0 else None,
        }


def measure_search(view: View) -> dict[str, Any]:
    """The search's time, and what its shortcuts cost in additions at capacity n / 4."""
    csr = full_graph_block(view.edges).csr.arrays
    row: dict[str, Any] = {"entries": len(csr.indices)}
    capacities: tuple[Capacity, ...] = (0.25, "auto")
    for capacity in capacities:
        with stopwatch() as watch:
            hag = shared_sources.compute(view, capacity, 64)
            row[f"seconds_{capacity}"] = watch.seconds
        row.setdefault("additions", additions(hag.indptr))
    if len(csr.indices) > LARGE:
        return row | {"exact_additions": None}
    pairs, left = merge_pairs(csr, Limit(csr.n_rows // 4), nest=True, slack=1.0, budget=2**62)
    return row | {"exact_additions": len(pairs) + additions(left.indptr)}


def main(threads: int = 1) -> None:
    numba.set_num_threads(threads)
    torch.set_num_threads(threads)
    tables: dict[str, list[dict[str, Any]]] = {"hag-search": [], "hag": []}

    def record(table: str, row: dict[str, Any]) -> None:
        tables[table].append(row)
        print(*(f"{v:.3g}" if isinstance(v, float) else v for v in row.values()), flush=True)

    for graph in Plan([load_study(Path(__file__).with_suffix(".yaml"))]).outputs("ingest"):
        name = {"dataset": Path(graph).parent.name.rpartition("-")[0]}
        view = read_view({"graph": graph}, WHOLE_VIEW)
        record("hag-search", name | measure_search(view))
        for method, capacity in SEARCHES if len(view.edges.indices) <= LARGE else []:
            for row in measure(view, method, capacity):
                record("hag", name | row)
    for table, rows in tables.items():
        write_csv(f"reports/benchmarks/{table}.csv", pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
