"""`graphmill init --tables`: find the schema of linked tables, say it, and write a study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..data.assembly import assemble
from ..data.database import assemble_database
from ..data.dataset import NodeSource
from ..data.listings import of_nodes, of_targets
from ..data.timing import untimed_tables
from ..errors import GraphmillError, unknown
from ..graph.database import Database
from ..graph.record import Graph
from ..graph.view import WHOLE_VIEW
from ..io.export_files import export_files
from ..io.vocabulary import called, spaced
from ..schema.linked import Draft, propose_tables
from ..schema.wishes import Answers, Wishes
from ..settings.split import SplitSettings
from ..settings.strict import checked
from ..settings.tables import COLUMN_SPLIT, NodeTable, TableFile
from ..settings.targets import AGGREGATES, TARGETS, DerivedTargets, TargetTable
from ..study.linked_tables import FORECAST_METRICS
from ..study.problem import FORECAST_SHARES
from ..tasks.splits.times import divide
from .init import ProposedStudy, check_arguments, choose_metric, class_sizes, rendered

READING = TableFile.model_fields.keys() - {"path", "table"}
LABELS_NAME = r"(.* )?(label|target)s?( .*)?"


def propose_linked_study(
    tables: Sequence[str] | Mapping[str, str],
    *,
    folder: str | Path = ".",
    name: str | None = None,
    metric: str | None = None,
    time_limit: float | None = None,
    **keys: Any,
) -> ProposedStudy:
    """As `propose_study`. `tables` are folders and files, or files by their tables' names."""
    given = {key: value for key, value in keys.items() if value is not None}
    reading = {key: given.pop(key) for key in READING & given.keys()}
    wishes = Wishes.of(given)
    check_arguments(name, time_limit)
    files = export_files(tables, reading)
    drafts, answers = propose_tables(files, wishes)
    (subject,) = (draft for draft in drafts if draft.name == answers.subject)
    targets = (_table_of_targets if answers.label else _derived)(subject, drafts, answers)
    listed = [draft for draft in drafts if not (draft is subject and "path" in targets)]
    if targets and any(draft.name == TARGETS for draft in listed):
        raise GraphmillError(
            f"'{TARGETS}' is the name of a forecast's examples. Rename the table of that name, or "
            f"give --leave-out {TARGETS}."
        )
    nodes = [draft.keys(answers) for draft in listed]

    # All is built and split, so that any fault in the tables shows now and not during the run.
    graph = _graph(listed, nodes, subject, targets, answers)
    examples = graph.examples if isinstance(graph, Database) else graph.node_types[subject.name]
    split = None
    if isinstance(graph, Database):
        shares = COLUMN_SPLIT if examples.splits else SplitSettings.model_validate(FORECAST_SHARES)
        split = divide(graph, shares, [(WHOLE_VIEW, WHOLE_VIEW)])[1]
        metric = metric or FORECAST_METRICS[examples.label_kind]
    what = subject.labelling.get("label") or "-".join(
        f"{key}-{targets[key]}" for key in AGGREGATES if key in targets
    )
    guessed = [draft.name for draft in listed if isinstance(draft.time, dict)]
    choices = {
        "time_limit": time_limit,
        "drafts": drafts,
        "listed": list(zip(listed, nodes, strict=True)),
        "subject": subject,
        "targets": targets,
        "unused": sorted(files.keys() - {draft.name for draft in drafts}),
        "examples": examples,
        "class_sizes": class_sizes(examples, examples.labelled),
        "split": split,
        "timeless": sorted({*untimed_tables(graph.node_types), *guessed} - answers.times.keys()),
        "shares": FORECAST_SHARES
        if isinstance(graph, Database)
        else {"train": 0.6, "validation": 0.2},
        "metric": choose_metric(metric, examples, what),
    }
    return rendered(("linked-study.yaml.jinja", "schema.txt.jinja"), choices, folder, name, what)


def _table_of_targets(subject: Draft, drafts: list[Draft], answers: Answers) -> dict[str, Any]:
    """The keys of `targets`, if the labelled table only says whom to predict for, and when."""
    is_named = any(subject.name in draft.links.values() for draft in drafts)
    fits = len(subject.links) == 1 and isinstance(subject.time, str) and not is_named
    if answers.within and not fits:
        raise GraphmillError(
            f"--within is for a table with one link and a time of its own, that no link names. "
            f"{subject.name} is none. Say how long after a row's time its label is known, with "
            "--known-after."
        )
    others = subject.kinds.keys() - subject.links.keys()
    only_labels = not others or called(LABELS_NAME, [spaced(subject.name)])
    if not answers.within and not (fits and only_labels):
        return {}
    ((column, entity),) = subject.links.items()
    if not answers.within:
        raise GraphmillError(
            f"{subject.table.file} has a label for each {entity} and time. If a label sums up what "
            "happens in some period after that time, give its length, as in --within 30d. If it "
            "is known at once, give --within 0."
        )
    keys = subject.keys(answers) | {"type": entity, "id": column, "within": answers.within}
    keys["features"] = [name for name in subject.kinds if name in others]
    keys["kinds"] = {name: kind for name, kind in subject.stated_kinds.items() if name in others}
    return {key: value for key, value in keys.items() if value and key in TargetTable.model_fields}


def _derived(subject: Draft, drafts: list[Draft], answers: Answers) -> dict[str, Any]:
    (aggregate,) = (key for key in AGGREGATES if getattr(answers, key))
    if not answers.within:
        raise GraphmillError(f"--{aggregate} needs the length of its window, as in --within 90d.")
    entities = list(dict.fromkeys(subject.links.values()))
    if not answers.entity and len(entities) != 1:
        raise GraphmillError(
            f"Say whom to predict for, with --entity. The rows of {subject.name} name: "
            f"{', '.join(entities) or 'nothing'}."
        )
    known = [*(draft.name for draft in drafts), *(t for d in drafts for t in d.links.values())]
    if answers.entity and answers.entity not in known:
        raise GraphmillError(f"--entity: {unknown('table', answers.entity, set(known))}")
    of = getattr(answers, aggregate)
    if aggregate in ("sum", "mean") and not of.startswith(f"{subject.name}."):
        of = f"{subject.name}.{of}"
    keys = {"type": answers.entity or entities[0], aggregate: of, "within": answers.within}
    delay = next((given for given in answers.known_after if "=" not in given), None)
    further = {"via": answers.via, "known_after": delay}
    return keys | {key: value for key, value in further.items() if value}


def _graph(
    listed: list[Draft],
    nodes: list[dict[str, Any]],
    subject: Draft,
    targets: dict[str, Any],
    answers: Answers,
) -> Graph:
    sources = [
        NodeSource(checked(NodeTable, keys, f"{draft.name}: "), draft.table, None)
        for draft, keys in zip(listed, nodes, strict=True)
    ]
    if not targets and not subject.time:
        _ask_about_the_future(subject, listed)
        return assemble(sources, [])
    listings = [of_nodes(source.settings, source.table) for source in sources]
    if "path" not in targets:
        return assemble_database(listings, checked(DerivedTargets, targets) if targets else None)
    table = checked(TargetTable, targets)
    return assemble_database([*listings, of_targets(table, subject.table)], table)


def _ask_about_the_future(subject: Draft, drafts: list[Draft]) -> None:
    if timed := [draft.name for draft in drafts if draft.time]:
        raise GraphmillError(
            f"The rows of {', '.join(timed)} have times, and those of {subject.name} have none. A "
            "model would see what happened after a label was settled, and score too well. Give "
            f"the time to predict at, with --time {subject.name}.COLUMN; or derive the label, as "
            f"in --any {timed[-1]} --within 90d. If all rows came before the labels, give --time "
            f"{subject.name}=none."
        )
