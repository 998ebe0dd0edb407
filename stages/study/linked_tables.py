"""The rule for when a user's tables are a forecast, and the checks of their keys and targets."""

import difflib
from typing import Any

from ..errors import unknown
from ..settings.tables import COLUMN_SPLIT, FORECAST_METRICS, EdgeTable, NodeTable
from ..settings.targets import TARGETS, DerivedTargets, TargetTable
from ..settings.task import Level, capabilities
from .document import Document, KeyPath
from .study_file import DatasetEntry

DUPLICATE_TYPE = "two tables are of the type '{}'. Give each a `type` of its own."

# A data set's node tables and edge tables, by their key path in the study.
TablesByPath = dict[KeyPath, NodeTable | EdgeTable]
Targets = TargetTable | DerivedTargets | None


def label_level(task: str | None) -> Level | None:
    """Return what a task's labels belong to. None for no task, or for one without labels."""
    return capabilities(task).level if task and capabilities(task).supervised else None


def can_be_forecast(task: str | None) -> bool:
    """Return whether the task that a study names, if any, admits examples with timestamps."""
    return task is None or label_level(task) not in (None, Level.GRAPH)


def is_forecast(dataset: DatasetEntry, task: str | None, tables: TablesByPath) -> bool:
    """Return whether the data set's keys describe a forecast.

    A `time` on labelled edges is not enough. Such edges are split by time and read as one graph,
    which suits any model and sampler.
    """
    if dataset.targets or dataset.history or label_level(task) is Level.TIMED:
        return True
    return any(
        table.outcomes
        or table.known_after is not None
        or (table.time and isinstance(table, NodeTable))
        or (table.time and table.label and table.split and can_be_forecast(task))
        for table in tables.values()
    )


def is_ambiguous(dataset: DatasetEntry, task: str | None, tables: TablesByPath) -> bool:
    """Return whether tables that are no forecast would make one, and `task: edge` is not given."""
    labelled = [table for table in tables.values() if table.label]
    nodes = [table for table in tables.values() if isinstance(table, NodeTable)]
    split_by = dataset.split.get("by") if isinstance(dataset.split, dict) else dataset.split
    return (
        (task is None or label_level(task) is Level.NODE)
        and len(labelled) == 1
        and bool(labelled[0].time)
        and split_by not in ("random", "chance")
        and not any(table.feature_file or table.encoders_from for table in nodes)
    )


def check_foreign_keys(document: Document, tables: TablesByPath) -> None:
    """Refuse a misspelled type. Any other type without a table takes its ids from the keys."""
    nodes = {where: table for where, table in tables.items() if isinstance(table, NodeTable)}
    types = [table.type for table in nodes.values()]
    for where, table in nodes.items():
        others = [name.lower() for name in types if name != table.type]
        for column, target in table.links.items():
            if target not in types and difflib.get_close_matches(target.lower(), others, 1, 0.8):
                document.refuse((*where, "links", column), unknown("type", target, types))


def check_connected(
    document: Document, where: KeyPath, tables: TablesByPath, targets: Targets
) -> None:
    """Check that types are unique, and that an edge or a foreign key reaches each node table."""
    connected = {targets.type} if targets else set()
    seen = set()
    for at, table in tables.items():
        if isinstance(table, EdgeTable):
            connected |= {table.source_type, table.target_type}
        elif table.links:
            connected |= {table.type, *table.links.values()}
        if (type(table), _type_name(table)) in seen:
            document.refuse(at, DUPLICATE_TYPE.format(_type_name(table)))
        seen.add((type(table), _type_name(table)))
    if not connected:
        document.refuse(where, "give `edges`, or `links` among the `nodes`.")
    for at, table in tables.items():
        if isinstance(table, NodeTable) and table.type not in connected:
            document.refuse(
                at,
                f"no edge table has '{table.type}' as its `source_type` or `target_type`, and "
                f"no link joins it. They have: {', '.join(sorted(connected))}.",
            )


def forecast_keys(
    document: Document, where: KeyPath, task: str | None, tables: TablesByPath, targets: Targets
) -> dict[str, Any]:
    """Validate a forecast's tables, and return its task, metric and official splits."""
    if not can_be_forecast(task):
        document.refuse(
            (*where, "task"),
            f"the task {task} takes no `targets`, `history`, `outcomes`, `known_after` or `time` "
            "of nodes. Those belong to a forecast.",
        )
    # In a forecast, edge tables and the targets are node types too.
    types = [TARGETS] if targets else []
    for at, table in tables.items():
        if _type_name(table) in types:
            document.refuse(at, DUPLICATE_TYPE.format(_type_name(table)))
        types.append(_type_name(table))
        for key in ("feature_file", "encoders_from", "graph"):
            if getattr(table, key, None):
                document.refuse((*at, key), f"the tables of a forecast take no `{key}`.")
    labelled = [at for at, table in tables.items() if table.label]
    if len(labelled) + bool(targets) != 1:
        message = "a forecast has either `targets`, or a `label` on exactly one table."
        document.refuse(labelled[-1] if labelled else where, message)
    if isinstance(targets, DerivedTargets):
        kind = targets.label_kind
        return {"task": "forecast", "metric": FORECAST_METRICS[kind], "official": {}}
    examples = targets or tables[labelled[0]]
    if not examples.time:
        document.refuse(
            labelled[0],
            "these rows have a label but no `time`, so their prediction time is unknown. Give them "
            "one, or give the labels with their times as `targets`. If all rows came before the "
            "labels, remove each table's `time`.",
        )
    if isinstance(examples, EdgeTable):
        kind = examples.label_kind or "classification"
    else:
        kind = examples.resolved_label_kind()
    official = {COLUMN_SPLIT: 1} if examples.split else {}
    return {"task": "forecast", "metric": FORECAST_METRICS[kind], "official": official}


def _type_name(table: NodeTable | EdgeTable) -> str:
    return table.name if isinstance(table, EdgeTable) else table.type
