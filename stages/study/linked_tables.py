"""Whether a user's tables make a forecast, and the checks of their links and targets."""

import difflib
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import unknown
from ..settings.tables import COLUMN_SPLIT, EdgeTable, NodeTable
from ..settings.targets import TARGETS, DerivedTargets, TargetTable
from .document import Document, KeyPath
from .schema import DatasetEntry

FORECAST_METRICS = {"classification": "roc_auc", "multilabel": "roc_auc", "regression": "r2"}
# The tasks that become a forecast where their examples have times.
FORECAST_TASKS = (None, "node", "edge", "forecast")


class Placed(NamedTuple):
    place: KeyPath
    table: NodeTable | EdgeTable


def is_forecast(
    given: DatasetEntry, task: object, tables: Sequence[NodeTable | EdgeTable], preferred: bool
) -> bool:
    """Labelled edges with no more than a `time` are one only if a model of the study prefers that.

    Otherwise they are split by time and seen as one graph, which any model and sampler can read.
    """
    waits = any(table.outcomes or table.known_after is not None for table in tables)
    nodes = [table for table in tables if isinstance(table, NodeTable)]
    if given.targets or given.history or task == "forecast" or waits or any(t.time for t in nodes):
        return True
    labelled = [table for table in tables if table.label]
    timed = [table for table in labelled if table.time]
    if task not in FORECAST_TASKS or not timed:
        return False
    if any(table.split for table in timed):
        return True
    by = given.split.get("by") if isinstance(given.split, dict) else given.split
    is_plain = not any(table.feature_file or table.encoders_from for table in nodes)
    return preferred and len(labelled) == 1 and is_plain and by not in ("random", "chance")


def check_links(document: Document, tables: Sequence[Placed]) -> None:
    """A type without a table takes its ids from the links. One near a known name is a slip."""
    listed = [table.type for _, table in tables if isinstance(table, NodeTable)]
    for place, table in tables:
        for column, target in table.links.items() if isinstance(table, NodeTable) else ():
            others = [name.lower() for name in listed if name != table.type]
            if target not in listed and difflib.get_close_matches(target.lower(), others, 1, 0.8):
                document.refuse((*place, "links", column), unknown("type", target, listed))


def forecast_keys(
    document: Document,
    place: KeyPath,
    task: object,
    tables: Sequence[Placed],
    targets: TargetTable | DerivedTargets | None,
) -> dict[str, Any]:
    """Those of a `CatalogueEntry` in which a forecast differs, once its tables are seen to suit."""
    if task not in FORECAST_TASKS:
        problem = (
            f"the task {task} takes no `targets`, `history`, `outcomes`, `known_after` or `time` "
            "of nodes. Those belong to a forecast."
        )
        document.refuse((*place, "task"), problem)
    names = [TARGETS] if targets else []
    for at, table in tables:
        _check_table(document, at, table, names)
    labelled = [placed for placed in tables if placed.table.label]
    if len(labelled) + bool(targets) != 1:
        problem = "a forecast has either `targets`, or a `label` on exactly one table."
        document.refuse(labelled[-1].place if labelled else place, problem)
    if isinstance(targets, DerivedTargets):
        kind = "classification" if targets.aggregate == "any" else "regression"
        return {"task": "forecast", "metric": FORECAST_METRICS[kind], "official": {}}
    examples = targets or labelled[0].table
    if not examples.time:
        problem = (
            "these rows have a label but no `time`, so nothing says what they may see. Give them "
            "one, or give the labels with their times as `targets`. If all rows came before the "
            "labels, remove each table's `time`."
        )
        document.refuse(labelled[0].place, problem)
    if isinstance(examples, EdgeTable):
        kind = examples.label_kind or "classification"
    else:
        kind = examples.labels_are()
    official = {COLUMN_SPLIT: 1} if examples.split else {}
    return {"task": "forecast", "metric": FORECAST_METRICS[kind], "official": official}


def _check_table(
    document: Document, place: KeyPath, table: NodeTable | EdgeTable, names: list[str]
) -> None:
    """`names` has the types so far, and gets this one."""
    name = table.name if isinstance(table, EdgeTable) else table.type
    if name in names:
        document.refuse(
            place, f"two tables are of the type '{name}'. Give each a `type` of its own."
        )
    names.append(name)
    for key in ("feature_file", "encoders_from", "graph"):
        if getattr(table, key, None):
            document.refuse((*place, key), f"the tables of a forecast take no `{key}`.")
