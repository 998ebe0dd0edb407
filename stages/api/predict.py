"""`graphmill predict`: apply a saved model to new tables, and write a file of predictions."""

import logging
import re
from pathlib import Path

from pyarrow import csv, parquet

from ..data.reuse import typed_path
from ..errors import GraphmillError
from ..estimators.pipeline import Pipeline
from ..io.writing import write_csv, write_parquet
from ..storage.models import read_model
from ..training.devices import choose_device
from .scoring import Request, score

# The header of any file that this command writes, with a tab after each name.
PREDICTIONS = re.compile(
    r"(id\t|source\ttarget\t|([^\t]*\t)*time\t)"
    r"(prediction\tconfidence\t(probability_[^\t]*\t)*|score\tprobability\t|(h\d+\t)+)"
    r"(type\t|new_node\t)?"
)

log = logging.getLogger(__name__)


def predict(model: Path, request: Request, out: Path, force: bool = False) -> None:
    """Without `force`, only an earlier file of predictions is replaced."""
    if out.suffix.lower() not in (".csv", ".parquet", ".pq"):
        raise GraphmillError(f"--out {out} must end in .csv or .parquet.")
    as_text = out.suffix.lower() == ".csv"
    stored = read_model(model)
    if out.exists():
        types = [*stored.graph.node_types, *stored.graph.relations]
        arguments = [*request.files.nodes, *request.files.edges]
        tables = [typed_path(argument, types)[1] for argument in arguments]
        inputs = filter(None, [*tables, request.pairs])
        if any(Path(path).exists() and out.samefile(path) for path in inputs):
            raise GraphmillError(f"--out {out} is also an input. Choose another name.")
        if not (force or _holds_predictions(out, as_text)):
            raise GraphmillError(
                f"--out {out} exists, and is not a file that `graphmill predict` wrote. Choose "
                "another name, or give --force to replace it."
            )
    table = score(Pipeline(stored, choose_device("auto")), request)
    (write_csv if as_text else write_parquet)(out, table)
    log.info("Wrote %s rows of predictions to %s.", f"{len(table):,}", out)


def _holds_predictions(path: Path, as_text: bool) -> bool:
    if not path.stat().st_size:
        return True
    try:
        names = (csv.open_csv(path).schema if as_text else parquet.read_schema(path)).names
    except (ValueError, OSError):
        return False
    return PREDICTIONS.fullmatch("".join(f"{name}\t" for name in names)) is not None
