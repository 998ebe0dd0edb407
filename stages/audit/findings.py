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
from .aggregates import aggregate_findings, row_aggregates
from .duplicates import with_copies_together
from .examples import Examples, edge_examples, forecast_examples, node_examples
from .label_aggregates import label_aggregate_findings
from .labels import COPIES, label_findings
from .recency import last_row_findings, recency_findings
from .routes import Route, routes
from .tables import (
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
    is_forecast, label_delay = dataset.schema.forecast, None
    if is_forecast:
        database = cast(Database, graph)
        label_delay = database.forecast.wait or database.examples.delay
        tables = temporal_tables(dataset, database)
        examples = [forecast_examples(database, tables, held_out.split)]
        findings = list(_temporal_findings(dataset, database, tables))
        graph = replace(graph, audit=AuditResult(unverified=_unverified(tables, examples[0])))
    else:
        if not (held_out.edges or DUPLICATES in dataset.schema.trust):
            graph = with_copies_together(graph)
        has_columns = any(nodes.encoding.columns for nodes in graph.node_types.values())
        relations = audited_relations(graph, held_out, has_columns)
        tables = static_tables(dataset, graph, relations)
        examples, findings = static_findings(graph, tables, relations, held_out)

    is_derived = isinstance(dataset.schema.targets, DerivedTargets)
    leaks, strengths = example_findings(tables, examples, is_forecast, label_delay, is_derived)
    result = _with_strong_columns(graph.audit or AuditResult(), strengths, is_forecast)
    # The first evidence against a name is the most direct.
    by_name = {finding.name: finding for finding in reversed(findings + leaks)}
    return Audit(dict(sorted(by_name.items())), tables, replace(graph, audit=result))


def audited_relations(graph: Graph, held_out: HeldOut, has_columns: bool) -> list[str]:
    """List the held-out relations, unless neither they nor any node has a column to audit."""
    return [
        name
        for name, relation in graph.message_relations.items()
        if held_out.edges
        and held_out.relation in (None, name)
        and (has_columns or relation.cells is not None)
    ]


def static_findings(
    graph: Graph, tables: Tables, relations: list[str], held_out: HeldOut
) -> tuple[list[Examples], list[Finding]]:
    """Return a static graph's examples, and the columns that aggregate held-out `relations`."""
    if not held_out.edges:
        return list(node_examples(graph, tables, held_out)), []
    examples = [e for name in relations for e in edge_examples(graph, tables, name, held_out)]
    children = [*(tables[name] for name in relations), *merged_relations(graph, tables)]
    sampled = routes(tables, children)
    return examples, [f for r in sampled for f in aggregate_findings(r, row_aggregates(r))]


def example_findings(
    tables: Tables,
    examples: list[Examples],
    is_forecast: bool = False,
    label_delay: float | None = None,
    is_derived: bool = False,
) -> tuple[list[Finding], dict[tuple[str, str], float]]:
    """Run the tests that read labels. Also return the R² of each column that predicts them."""
    findings: list[Finding] = []
    strengths: dict[tuple[str, str], float] = {}
    for labelled in examples:
        # A derived label is an aggregate of rows, and those have been tested.
        if not is_derived:
            findings += label_aggregate_findings(tables, labelled)
        leaks, r2_values = label_findings(tables, labelled, is_forecast, label_delay)
        findings += leaks
        strengths |= r2_values
    return findings, strengths


def _with_strong_columns(
    result: AuditResult, strengths: dict[tuple[str, str], float], is_forecast: bool
) -> AuditResult:
    """Point out the columns with a high R², and count them as unverified."""
    threshold = STRONG_IN_FORECAST if is_forecast else COPIES
    strong = sorted(
        (key for key in strengths if strengths[key] >= threshold), key=lambda key: -strengths[key]
    )
    unverified = dict(result.unverified)
    for table, column in strong:
        unverified[table] = list(dict.fromkeys([*unverified.get(table, []), column]))
    return result.model_copy(
        update={"unverified": unverified, "strong": list(map(".".join, strong))}
    )


def _temporal_findings(dataset: Dataset, database: Database, tables: Tables) -> Iterator[Finding]:
    forecast, targets = database.forecast, dataset.schema.targets
    label_source = forecast.table
    if isinstance(targets, DerivedTargets):
        label_source = event_table(targets, dataset.nodes).type
    undated = list(undated_findings(tables, forecast.table, label_source))
    yield from undated

    used = [table for table in tables.values() if table.positions.max(initial=-1) >= 0]
    namesakes: list[Finding] = []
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
        created = first_seen(table.name, stored) if table.times is None else table.times
        yield from update_findings(table, created, (first, last)) if forecast.dated else ()
        is_essential = table.name in (forecast.table, label_source)
        yield from late_key_findings(table, created, tables, is_essential, forecast.dated)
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


def _unverified(tables: Tables, examples: Examples) -> dict[str, list[str]]:
    """List the columns that may have been overwritten: all but those of timestamped events."""
    entities = ancestors(tables, tables) | {examples.table.name}
    return {
        name: list(table.features)
        for name, table in tables.items()
        if table.features and (name in entities or not table.has_own_times)
    }
