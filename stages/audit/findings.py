"""Running every test of the audit on a data set and its graph."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ..data.dataset import Dataset
from ..data.derived import event_table
from ..data.timing import first_seen
from ..graph.audit import AuditResult
from ..graph.database import Database
from ..graph.record import Graph
from ..settings.audit import HeldOut
from ..settings.schema import DerivedTargets
from ..settings.tables import COLUMN_SPLIT
from .aggregates import aggregate_findings, row_aggregates
from .duplicates import original_graphs, original_rows, without_earlier_copies
from .examples import Examples, edge_examples, forecast_examples, node_examples
from .label_aggregates import label_aggregate_findings
from .labels import COPIES, label_findings
from .recency import last_row_findings, recency_findings
from .routes import Route, routes
from .tables import (
    GRAPHS,
    AuditedTable,
    Finding,
    Tables,
    is_later,
    merged_relations,
    static_tables,
    temporal_tables,
)
from .undated import ancestors, undated_findings
from .updates import late_key_findings, update_findings

# The name with which `trust` lets a split separate duplicate rows.
DUPLICATES = "duplicates"
# An aggregate leaks if at least this fraction of its rows is later than their parent.
MIN_LATER_FRACTION = 0.25
# In a forecast, a column is pointed out if it alone explains this fraction of the labels' variance.
STRONG_IN_FORECAST = 0.15


class Audit(NamedTuple):
    """The suspect tables and columns by name, and the graph with the rest of the audit's result."""

    findings: dict[str, Finding]
    tables: Tables
    graph: Graph


def audit(dataset: Dataset, graph: Graph, held_out: HeldOut) -> Audit:
    if dataset.schema.forecast:
        tables = temporal_tables(dataset, graph)
        examples = [forecast_examples(cast(Database, graph), tables, held_out.split)]
        findings = list(_temporal_findings(dataset, cast(Database, graph), tables))
        result = _assumptions(tables, examples[0])
    else:
        relations = list(graph.message_relations) if held_out.edges else []
        relations = [name for name in relations if held_out.relation in (None, name)]
        if not any(nodes.encoding.columns for nodes in graph.node_types.values()):
            relations = [name for name in relations if graph.relations[name].encoding.columns]
        tables = static_tables(dataset, graph, relations)
        if held_out.edges:
            examples = [e for r in relations for e in edge_examples(graph, tables, r, held_out)]
        else:
            graph = graph if DUPLICATES in dataset.schema.trust else _with_copies_together(graph)
            examples = list(node_examples(graph, tables, held_out))
        findings = []
        merged = merged_relations(graph, tables) if held_out.edges else []
        for route in routes(tables, [*(tables[name] for name in relations), *merged]):
            findings += aggregate_findings(route, row_aggregates(route))
        result = graph.audit or AuditResult()

    unverified = {name: list(columns) for name, columns in result.unverified.items()}
    strong = []
    has_delay = dataset.schema.forecast and cast(Database, graph).forecast.wait > 0
    for labelled in examples:
        if not isinstance(dataset.schema.targets, DerivedTargets):
            findings += label_aggregate_findings(tables, labelled)
        leaks, strengths = label_findings(tables, labelled, dataset.schema.forecast, has_delay)
        findings += leaks
        for (table, column, _), r2 in sorted(strengths.items(), key=lambda item: -item[1]):
            if r2 >= (STRONG_IN_FORECAST if dataset.schema.forecast else COPIES):
                strong.append(f"{table}.{column}")
                unverified[table] = list(dict.fromkeys([str(column), *unverified.get(table, [])]))
    # The first evidence against a name is the most direct.
    by_name = {finding.name: finding for finding in reversed(findings)}
    graph = replace(
        graph,
        audit=result.model_copy(
            update={"unverified": unverified, "strong": list(dict.fromkeys(strong))}
        ),
    )
    return Audit(dict(sorted(by_name.items())), tables, graph)


def _temporal_findings(dataset: Dataset, database: Database, tables: Tables) -> Iterator[Finding]:
    forecast, targets = database.forecast, dataset.schema.targets
    label_source = forecast.table
    if isinstance(targets, DerivedTargets):
        label_source = event_table(targets, dataset.nodes).type
    undated = list(undated_findings(tables, forecast.table, label_source))
    yield from undated

    used = [table for table in tables.values() if table.positions.max(initial=-1) >= 0]
    namesakes = []
    for route in routes(tables, [table for table in used if database.is_seen(table.name)]):
        if _has_later_rows(route, forecast.dated) or route.child.name in (f.table for f in undated):
            for finding in aggregate_findings(route, row_aggregates(route)):
                yield finding
                namesakes += _namesakes(finding, [t for t in used if t is not route.child])
            if route.child.has_own_times:
                yield from recency_findings(route)
                yield from last_row_findings(route)
    first = database.example_times[database.examples.is_labelled].min()
    last = max(t.times[np.isfinite(t.times)].max() for t in used if t.times is not None)
    stored = {
        name: n for name, n in database.node_types.items() if not database.holds_targets(name)
    }
    for table in used:
        if forecast.dated:
            is_timed = table.times is not None
            created = table.times if is_timed else first_seen(table.name, stored)
            yield from update_findings(table, cast(np.ndarray, created), (first, last))
        yield from late_key_findings(table, tables, forecast.dated)
    yield from namesakes


def _namesakes(aggregate: Finding, tables: list[AuditedTable]) -> Iterator[Finding]:
    """Find the small counts that have an aggregate's name. Their own events may not be exported."""
    name = str(aggregate.column)
    for table in (table for table in tables if name in table.features):
        values = table.values(name, table.sample())
        counts = np.nan_to_num(values.numbers)
        if values.is_numeric and np.median(counts) == 0 and not (counts % 1).any():
            evidence = f"is a count with the name of {aggregate.name}, which leaks"
            yield Finding(table.name, name, evidence)


def _has_later_rows(route: Route, dated: bool) -> bool:
    if route.child.times is None or not len(route.rows):
        return False
    if route.parent.times is None:
        return True
    later = is_later(route.times, route.parent.times[route.parents][route.owners], dated)
    return bool(later.mean() >= MIN_LATER_FRACTION)


def _assumptions(tables: Tables, examples: Examples) -> AuditResult:
    """List what the audit must take on trust: all but the columns of timestamped events."""
    entities = ancestors(tables, tables) | {examples.table.name}
    return AuditResult(
        unverified={
            name: list(table.features)
            for name, table in tables.items()
            if table.features and (name in entities or not table.has_own_times)
        },
    )


def _with_copies_together(graph: Graph) -> Graph:
    """Record the duplicate rows for a random split, and separate them in a split column."""
    tables = {GRAPHS: graph.collection.graphs} if graph.collection else dict(graph.node_types)
    originals = np.arange(sum(map(len, tables.values())), dtype=np.int32)
    for name, nodes in tables.items():
        if not nodes.is_labelled.any():
            continue
        if (first := original_graphs(graph) if graph.collection else original_rows(nodes)) is None:
            continue
        start = 0 if graph.collection else graph.span(name).start
        originals[start : start + len(nodes)] = start + first
        if COLUMN_SPLIT in nodes.splits:
            roles = without_earlier_copies(nodes.splits[COLUMN_SPLIT], first)
            tables[name] = replace(nodes, splits={COLUMN_SPLIT: roles})
    if not (n_copies := int(np.count_nonzero(originals != np.arange(len(originals))))):
        return graph
    graph = replace(graph, originals=originals, audit=AuditResult(n_copies=n_copies))
    if graph.collection:
        return replace(graph, collection=replace(graph.collection, graphs=tables[GRAPHS]))
    return replace(graph, node_types=tables)
