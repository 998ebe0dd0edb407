"""From an entry of a study's `datasets` to a problem, with every default filled in."""

import re
from dataclasses import dataclass

from ..datasets.catalogue import CatalogueEntry, catalogue
from ..graph.view import FROZEN_VIEW, WHOLE_VIEW
from ..settings.registry import available, load
from ..settings.split import SplitSettings
from ..settings.strict import Strict
from ..settings.task import EvaluationProtocol, TaskSettings
from .document import Document, KeyPath
from .linked_tables import FORECAST_TASKS
from .schema import DatasetEntry
from .user_files import DEFAULT_METRICS, UserFiles

# A data set's name is also its folder's, beside index.html and results.csv.
DATASET_NAME = re.compile(r"\w[\w-]{0,99}")
FORECAST_SHARES = {"train": 0.7, "validation": 0.15}


@dataclass(frozen=True)
class Problem:
    """A graph with a task, a split and a metric. A winner is chosen within one problem.

    `user_files` has the sha256 of each file of the user's that the graph is read from. A forecast
    that is `frozen` sees nothing from the start of its test period on.
    """

    name: str
    source: str
    entry: CatalogueEntry
    options: Strict
    task_name: str
    task: TaskSettings
    protocol: EvaluationProtocol
    split: str | SplitSettings
    metric: str
    inductive: bool
    user_files: dict[str, str]
    frozen: bool = False

    @property
    def splits(self) -> int:
        return self.entry.official[self.split] if isinstance(self.split, str) else self.split.splits

    @property
    def holds_out_edges(self) -> bool:
        return self.protocol.holds_out_edges

    @property
    def is_forecast(self) -> bool:
        return self.protocol.split_kind == "times"

    @property
    def views(self) -> list[list[str]]:
        """The names of each split's training view and evaluation view."""
        names = [f"train-{number}" for number in range(self.splits)]
        if self.holds_out_edges:
            return [[name, name] for name in names]
        if self.frozen:
            return [[FROZEN_VIEW, FROZEN_VIEW]]
        if not self.inductive:
            return [[WHOLE_VIEW, WHOLE_VIEW] for _ in names]
        # Each split fits its own encoders of a user's columns, so it has its own features.
        refitted = "inductive" in type(self.options).model_fields
        return [
            [name, f"all-{number}" if refitted else WHOLE_VIEW] for number, name in enumerate(names)
        ]


def load_problem(
    document: Document,
    name: str,
    values: object,
    prefers_time: bool = False,
    automatic: bool = False,
) -> Problem:
    """`prefers_time` is as for `UserFiles`. `automatic` says that the study runs `auto` on it."""
    place = ("datasets", name)
    if not DATASET_NAME.fullmatch(name):
        document.refuse(place, "a data set's name may hold letters, digits, '-' and '_' only.")
    given = document.validate(DatasetEntry, values, place)
    user_files = UserFiles(document, place, given, prefers_time)
    if given.source:
        known = catalogue()
        entry = known[document.choose((*place, "from"), "data set", given.source, known)]
    else:
        entry = user_files.entry()

    at_task = (*place, "task")
    task_name, keys = document.name_and_keys(
        at_task, "task", given.task or entry.task, available("tasks")
    )
    if entry.task == "forecast":
        if task_name not in FORECAST_TASKS or keys.keys() - {"relation"}:
            document.refuse(at_task, "these examples have times, so their task is `forecast`.")
        task_name, keys = "forecast", {}
    elif task_name == "forecast" or given.history:
        document.refuse(place, "only linked tables whose examples have times make a forecast.")
    schema = load("tasks", task_name).Settings
    for key, value in schema.automatic.items() if automatic else ():
        if (keys := {key: value} | keys)[key] != value:
            document.refuse((*at_task, key), f"`auto` needs `{key}: {value}`.")
    task = document.validate(schema, keys, at_task)
    protocol = task.protocol(entry.task == "node")
    if given.inductive and protocol.split_kind != "nodes":
        held = {"graphs": "whole graphs", "times": "all later rows"}.get(
            protocol.split_kind, "edges"
        )
        document.refuse(
            (*place, "inductive"), f"this task holds out {held}, and training never sees those."
        )
    at_split = (*place, "split")
    if protocol.split_kind == "times":
        split = _split_by_time(document, at_split, given.split, entry)
    else:
        split = _split(document, at_split, given.split, entry, protocol)
    reader = load("datasets.readers", entry.reader).Settings
    inductive = {"inductive": given.inductive} if "inductive" in reader.model_fields else {}
    options = document.validate(
        reader, entry.options | given.options | inductive, (*place, "options")
    )
    usual = DEFAULT_METRICS[entry.edge_labels] if protocol.split_kind == "edges" else entry.metric
    own_metric = protocol.own_metric if user_files.digests else None
    return Problem(
        name=name,
        source=given.source or entry.reader,
        entry=entry,
        options=options,
        task_name=task_name,
        task=task,
        protocol=protocol,
        split=split,
        metric=given.metric or own_metric or protocol.metric or usual,
        inductive=given.inductive,
        user_files=user_files.digests,
        frozen=(given.history or entry.history) == "frozen",
    )


def _split_by_time(
    document: Document, place: KeyPath, given: object, entry: CatalogueEntry
) -> str | SplitSettings:
    chosen = entry.split if given is None else given
    if isinstance(chosen, str) and chosen in entry.official:
        return chosen
    if given is None and isinstance(chosen, str):
        chosen = "time"
    if isinstance(chosen, str):
        known = document.choose(place, "split", chosen, [*entry.official, "random", "time"])
        chosen = {"by": "time" if known == "time" else "chance"}
    split = document.validate(SplitSettings, chosen, place)
    if split.by == "chance" or split.splits > 1:
        problem = (
            "examples that have times are split once, by time. A split by chance or in folds would "
            "let a model learn from the future."
        )
        document.refuse(place, problem)
    given_shares = split.model_dump(include=split.model_fields_set)
    split = document.validate(SplitSettings, FORECAST_SHARES | given_shares | {"by": "time"}, place)
    if max(split.train, split.validation) >= 1:
        document.refuse(place, "a split by time takes shares below 1.")
    return split


def _split(
    document: Document,
    place: KeyPath,
    given: object,
    entry: CatalogueEntry,
    protocol: EvaluationProtocol,
) -> str | SplitSettings:
    if not protocol.holds_out_edges:
        chosen = entry.split if given is None else given
        names = [*entry.official, "random"]
    else:
        chosen = {} if given is None else given
        names = ["random", "time"]
    if isinstance(chosen, str):
        if document.choose(place, "split", chosen, names) in entry.official:
            return chosen
        chosen = {"by": "time" if chosen == "time" else "chance"}
    if isinstance(chosen, dict) and chosen.get("folds"):
        if protocol.holds_out_edges:
            document.refuse((*place, "folds"), "this task holds out edges, which have no folds.")
        if "train" in chosen:
            document.refuse((*place, "train"), "with `folds`, all that is left over trains.")
        chosen = {"validation": 0.1} | chosen
    if protocol.shares and isinstance(chosen, dict):
        chosen = dict(zip(("train", "validation"), protocol.shares, strict=True)) | chosen
    split = document.validate(SplitSettings, chosen, place)
    if not protocol.holds_out_edges and split.by == "time":
        document.refuse((*place, "by"), "this task splits nodes that have no `time`.")
    if protocol.holds_out_edges and max(split.train, split.validation) >= 1:
        document.refuse(place, "a split of edges takes shares below 1.")
    # Nodes are split by chance either way, and one spelling lets problems share their artifacts.
    return split if protocol.holds_out_edges else split.model_copy(update={"by": "chance"})
