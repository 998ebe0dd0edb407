"""The parts of `graphmill predict` that deal with file arguments and the output file."""

import re
from collections.abc import Sequence
from pathlib import Path

from pyarrow import csv, parquet

from ..data.new_tables import NewTable, NewTables
from ..errors import GraphmillError
from ..graph.record import Graph

# The header of any file that this command writes, with a tab after each name.
PREDICTIONS = re.compile(
    r"(id\t|source\ttarget\t|([^\t]*\t)*time\t)"
    r"(prediction\tconfidence\t(lower\tupper\t|(probability_[^\t]*\t)*)|score\tprobability\t|(h\d+\t)+)"
    r"(type\t|new_node\t)?"
)


def parse_tables(arguments: Sequence[str] | None, graph: Graph) -> list[NewTable]:
    """Parse arguments of the form [TYPE=]FILE. A file's own name may contain an equals sign."""
    tables = []
    for argument in arguments or []:
        types = [] if Path(argument).exists() else [*graph.node_types, *graph.relations]
        name = next((name for name in types if argument.startswith(f"{name}=")), None)
        tables.append(NewTable(argument.removeprefix(f"{name}=") if name else argument, name))
    return tables


def check_output(out: Path, new: NewTables, force: bool) -> None:
    """Refuse to replace an input, or without `force` anything but earlier predictions."""
    if out.suffix.lower() not in (".csv", ".parquet", ".pq"):
        raise GraphmillError(f"--out {out} must end in .csv or .parquet.")
    if not out.exists():
        return
    inputs = filter(
        None, [*(table.path for table in (*new.nodes, *new.edges)), new.pairs, new.graphs]
    )
    if any(Path(path).exists() and out.samefile(path) for path in inputs):
        raise GraphmillError(f"--out {out} is also an input. Choose another name.")
    if not (force or _holds_predictions(out)):
        raise GraphmillError(
            f"--out {out} exists, and is not a file that `graphmill predict` wrote. Choose "
            "another name, or give --force to replace it."
        )


def _holds_predictions(path: Path) -> bool:
    if not path.stat().st_size:
        return True
    try:
        is_csv = path.suffix.lower() == ".csv"
        names = (csv.open_csv(path).schema if is_csv else parquet.read_schema(path)).names
    except (ValueError, OSError):
        return False
    return PREDICTIONS.fullmatch("".join(f"{name}\t" for name in names)) is not None
