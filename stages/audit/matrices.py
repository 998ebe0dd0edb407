"""The audit of a precomputed feature matrix, whose columns are named `matrix_0`, `matrix_1`, ….

A column that leaks is set to zero, in training and in the rows to predict, so that the matrix
keeps its width.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..data.features import with_zeroed_columns
from ..encoders.base import FeatureMatrix
from ..graph.record import Graph, Nodes
from ..settings.audit import HeldOut
from .examples import Examples
from .findings import audited_relations, example_findings, static_findings
from .statistics import ranks, standardised
from .tables import GRAPHS, AuditedTable, Finding, Values, relation_table

# For each label and each degree, this many of the most correlated columns are tested.
N_SCREENED = 4


@dataclass
class MatrixTable(AuditedTable):
    """A node type whose features are the columns of `matrix` from `offset` on."""

    matrix: FeatureMatrix = field(default_factory=lambda: np.empty((0, 0)))
    offset: int = 0

    def values(self, name: str, rows: np.ndarray) -> Values:
        column = self.matrix[rows[:, None], [self.offset + column_number(name)]]
        numbers = (column if isinstance(column, np.ndarray) else column.toarray())[:, 0]
        return Values(name, np.where(rows < 0, np.nan, numbers.astype(float)))

    def screen(self, rows: np.ndarray, y: np.ndarray) -> None:
        """Add the columns that correlate most with each column of y (len(rows), k) as features."""
        x = self.matrix[rows][:, self.offset :].astype(float)
        deviations = np.sqrt(((x * x).mean(axis=0) - x.mean(axis=0) ** 2).clip(min=1e-12))
        correlations = np.abs(x.T @ standardised(y)) / deviations[:, None]
        best = np.unique(np.argsort(-correlations, axis=0, kind="stable")[:N_SCREENED])
        self.features = {**self.features, **{column_name(number): "number" for number in best}}


def column_name(number: int) -> str:
    return f"matrix_{number}"


def column_number(name: str) -> int:
    return int(name.removeprefix("matrix_"))


def matrix_width(nodes: Nodes) -> int:
    return 0 if nodes.encoding.stand_in else nodes.encoding.matrix


def matrix_findings(graph: Graph, held_out: HeldOut) -> list[Finding]:
    """Run the tests of a static graph on the columns that are most like a label or a degree."""
    matrices = {
        name: MatrixTable(
            name,
            np.arange(len(nodes)),
            features={column_name(0): "number"},
            matrix=nodes.features,
            offset=nodes.features.shape[1] - nodes.encoding.matrix,
        )
        for name, nodes in graph.node_types.items()
        if matrix_width(nodes)
    }
    if not matrices:
        return []
    sizes = {name: len(nodes) for name, nodes in graph.node_types.items()}
    sizes |= {GRAPHS: len(graph.collection.graphs)} if graph.collection else {}
    tables = {name: AuditedTable(name, np.full(size, -1)) for name, size in sizes.items()}
    relations = audited_relations(graph, held_out, has_columns=True)
    tables |= matrices | {name: relation_table(graph, name) for name in relations}
    for name in relations:
        weights = [v.numbers for v in tables[name].parsed if v.column == "weight"]
        _screen_endpoints(matrices, tables[name], np.ones(len(tables[name]), bool), weights)

    def screened(examples: Examples) -> Examples:
        if isinstance(examples.table, MatrixTable):
            if len(rows := examples.sample(examples.is_usable)):
                examples.table.screen(rows, examples.label_matrix(rows))
        elif examples.table.is_edges and examples.is_usable.any():
            y = np.zeros((len(examples.table), 1))
            y[examples.is_usable] = examples.label_matrix(examples.is_usable)[:, :1]
            _screen_endpoints(matrices, examples.table, examples.is_usable, list(y.T))
        return examples

    examples, findings = static_findings(graph, tables, relations, held_out)
    findings += example_findings(tables, list(map(screened, examples)))[0]
    return list({finding.name: finding for finding in reversed(findings)}.values())


def without_columns(graph: Graph, findings: list[Finding]) -> Graph:
    node_types = dict(graph.node_types)
    for name in {finding.table for finding in findings}:
        nodes = node_types[name]
        numbers = [column_number(str(f.column)) for f in findings if f.table == name]
        encoding = replace(nodes.encoding, zeroed=sorted({*nodes.encoding.zeroed, *numbers}))
        features = with_zeroed_columns(nodes.features, encoding)
        node_types[name] = replace(nodes, features=features, encoding=encoding)
    return replace(graph, node_types=node_types)


def _screen_endpoints(
    matrices: dict[str, MatrixTable],
    edges: AuditedTable,
    mask: np.ndarray,
    values: list[np.ndarray],
) -> None:
    """Screen by each endpoint's degree, and by its means of (m,) values, over the masked edges."""

    def aggregates(keys: np.ndarray, n_nodes: int) -> Iterator[np.ndarray]:
        yield (degrees := np.bincount(keys, minlength=n_nodes))
        for x in values:
            yield np.bincount(keys, x[mask], n_nodes) / degrees.clip(min=1)

    for link in edges.links.values():
        if (table := matrices.get(link.referenced_table)) is not None:
            rows = table.sample()
            y = [ranks(x[rows]) for x in aggregates(link.rows[mask], len(table))]
            table.screen(rows, np.column_stack(y))
