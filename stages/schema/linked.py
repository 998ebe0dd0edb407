"""Inferring the schema of linked tables, such as a database export: its target and its features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import GraphmillError, unknown
from ..io.sources import Sources, discover_tables, read_table
from ..io.table import Column
from ..settings.schema import AGGREGATES, TARGETS, DerivedTargets, TargetTable
from ..settings.strict import parse_settings
from ..settings.tables import LabelledTable, NodeTable
from .features import select_features
from .keys import is_key_name
from .labels import infer_label_settings
from .linked_options import ResolvedOptions, check_target_options, resolve_options
from .linked_table import LinkedTable, Tables
from .options import FILE_OPTIONS, NONE, InitOptions
from .relational import infer_keys_and_timestamps, is_referenced
from .result import InferredSchema, InferredTable, detected_format
from .timestamps import BIRTH_NAME, is_after_timestamp, is_named

# A foreign key to a table of at most this many rows, such as statuses, is also a category.
MAX_LOOKUP_ROWS = 200
LABEL_TABLE_NAME = r"(.* )?(label|target)s?( .*)?"


def infer_linked_tables(
    paths: Sequence[str] | Mapping[str, str], options: InitOptions, sources: Sources
) -> InferredSchema:
    files = discover_tables(paths, options.explicit(*FILE_OPTIONS, "missing"))
    check_target_options(options, files)
    tables: Tables = {
        name: LinkedTable(name, file, read_table(file.settings, (), sources))
        for name, file in files.items()
        if name not in options.leave_out
    }
    resolved = resolve_options(options, {name: table.table for name, table in tables.items()})
    label_source = tables[resolved.label_source]
    label_source.table.require_rows()
    tables = infer_keys_and_timestamps(
        {n: table for n, table in tables.items() if len(table.table)}, resolved
    )
    nodes = {name: _node_table(table, tables, options, resolved) for name, table in tables.items()}

    labels = derived = None
    if resolved.label:
        target = resolved.label[1]
        if labels := _target_table(label_source, nodes[label_source.name], tables, options):
            del nodes[label_source.name]
    else:
        derived = _derived_targets(label_source, tables, options)
        target = f"{derived.aggregate}-{derived.operand}"
    if (labels or derived) and TARGETS in nodes:
        raise GraphmillError(
            f"The table name '{TARGETS}' is reserved for a forecast's examples. Rename the table, "
            f"or give `leave_out: {TARGETS}`."
        )
    forecast = bool(derived or label_source.time)
    if not forecast and (timed := [name for name, table in tables.items() if table.time]):
        raise GraphmillError(
            f"The rows of {', '.join(timed)} have timestamps, and those of {label_source.name} "
            "have none, so later rows would leak into the examples. Give each example's "
            f"timestamp, with `time: {label_source.name}.COLUMN`; or derive the label, "
            f"with `any: {timed[-1]}` and `within: 90d`. If all rows came before the labels, give "
            f"`time: {label_source.name}=none`."
        )
    return InferredSchema(
        "forecast" if forecast else "node",
        target,
        list(nodes.values()),
        target_table=labels,
        derived=derived,
        forecast=forecast,
        unused_tables=sorted(files.keys() - tables.keys()),
    )


def _node_table(
    linked: LinkedTable, tables: Tables, options: InitOptions, resolved: ResolvedOptions
) -> InferredTable[NodeTable]:
    name, table = linked.name, linked.table
    keys = linked.file.settings.model_dump(exclude_defaults=True) | detected_format(table)
    keys |= {
        "type": name,
        # Without a primary key, the default name `id` is harmless unless a column has it.
        "id": linked.key or ("id" if table.missing_columns(["id"]) else NONE),
        "links": linked.links,
        "time": linked.time,
        "outcomes": [column for owner, column in resolved.outcomes if owner == name],
        "known_after": resolved.known_after.get(name),
    }
    keys |= options.explicit("unknown_nodes") if linked.links else {}
    if resolved.label and resolved.label[0] == name:
        keys |= options.explicit("label_kind", "separator", "positive", "split")
        keys["label"] = resolved.label[1]
    settings = parse_settings(NodeTable, keys, f"{name}: ")
    if settings.label:
        settings = infer_label_settings(table, settings)
    has_times = any(other.time for other in tables.values())

    def why_excluded(column: Column) -> str | None:
        if (name, column.name) in resolved.leave_out:
            return "was named with `leave_out`"
        if has_times and column.name in linked.dates and not is_named(BIRTH_NAME, column.name):
            if linked.timestamps is None:
                return "is a date in a table without timestamps, and may leak the future"
            if is_after_timestamp(column, linked.timestamps):
                return "has dates after its row's timestamp, and may leak the future"
        return "is the same in every row" if len(column.distinct) == 1 else None

    reserved = [linked.key, linked.time, settings.label, settings.split, *settings.outcomes]
    columns = [column for column in table.named if column not in reserved]
    explicit = {column: kind for (owner, column), kind in resolved.kinds.items() if owner == name}
    candidates = [column for column in columns if column not in linked.links]
    kinds, excluded = select_features(table, candidates, explicit, None, why_excluded)
    for column in columns:
        parent = tables.get(linked.links.get(column, ""))
        is_lookup = parent and not parent.time and len(parent.table) <= MAX_LOOKUP_ROWS < len(table)
        if is_lookup or (column in kinds and is_key_name(column) and column not in explicit):
            kinds[column] = explicit[column] = "category"
    settings = settings.model_copy(update={"features": list(kinds), "kinds": explicit})
    return InferredTable(settings, table, kinds, excluded)


def _target_table(
    label_source: LinkedTable, nodes: InferredTable[NodeTable], tables: Tables, options: InitOptions
) -> InferredTable[LabelledTable] | None:
    """Return the labelled table as `targets`, if it has only an entity and a timestamp."""
    is_entity_time_table = len(label_source.links) == 1 and isinstance(label_source.time, str)
    is_entity_time_table = is_entity_time_table and not is_referenced(label_source, tables)
    if options.within and not is_entity_time_table:
        raise GraphmillError(
            "`within` is for a table with one foreign key and its own timestamp, that no table "
            f"refers to. {label_source.name} is not such a table. Say how long after a row's time "
            "its "
            "label is known, with `known_after`."
        )
    kinds = {
        column: kind for column, kind in nodes.kinds.items() if column not in label_source.links
    }
    holds_only_labels = not kinds or is_named(LABEL_TABLE_NAME, label_source.name)
    if not options.within and not (is_entity_time_table and holds_only_labels):
        return None
    ((column, entity),) = label_source.links.items()
    if not options.within:
        raise GraphmillError(
            f"{label_source.table.file} has a label for each {entity} and time. If a label "
            "aggregates what happens in a window after that time, give its length, as in `within: "
            "30d`. If it "
            "is known at once, give `within: 0`."
        )
    keys = nodes.settings.model_dump(include=set(TargetTable.model_fields), exclude_defaults=True)
    keys |= {"type": entity, "id": column, "within": options.within, "features": list(kinds)}
    keys["kinds"] = {name: kind for name, kind in nodes.settings.kinds.items() if name in kinds}
    return replace(nodes, settings=parse_settings(TargetTable, keys), kinds=kinds)  # type: ignore[arg-type]


def _derived_targets(
    label_source: LinkedTable, tables: Tables, options: InitOptions
) -> DerivedTargets:
    ((aggregate, of),) = options.explicit(*AGGREGATES).items()
    if not options.within:
        raise GraphmillError(f"`{aggregate}` needs the length of its window, as in `within: 90d`.")
    parents = list(dict.fromkeys(label_source.links.values()))
    if not options.entity and len(parents) != 1:
        raise GraphmillError(
            "Name the table of entities to predict for, with `entity`. The rows of "
            f"{label_source.name} refer to: "
            f"{', '.join(parents) or 'nothing'}."
        )
    types = {*tables, *(parent for table in tables.values() for parent in table.links.values())}
    if options.entity and options.entity not in types:
        raise GraphmillError(f"`entity`: {unknown('table', options.entity, types)}")
    if aggregate in ("sum", "mean") and not of.startswith(f"{label_source.name}."):
        of = f"{label_source.name}.{of}"
    keys = {
        "type": options.entity or parents[0],
        aggregate: of,
        "known_after": next((delay for delay in options.known_after if "=" not in delay), None),
    }
    return parse_settings(DerivedTargets, keys | options.explicit("within", "via"))
