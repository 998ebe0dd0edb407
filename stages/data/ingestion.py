"""Building the training graph of a data set, with the builder that its schema calls for."""

from dataclasses import replace

from ..graph.record import Graph
from ..io.sources import InMemory
from ..io.table import Table
from ..settings.schema import Schema
from .dataset import Dataset
from .references import alternate_keys
from .static import StaticGraphBuilder
from .temporal import TemporalGraphBuilder


def training_graph(dataset: Dataset, encodes_edges: bool = True) -> Graph:
    graph = (
        TemporalGraphBuilder.fit_transform(dataset)
        if dataset.schema.forecast
        else StaticGraphBuilder.fit_transform(dataset, encodes_edges)
    )
    parents = {
        name: replace(graph.node_types[name], alternate_keys=keys)
        for name, keys in alternate_keys(dataset.nodes).items()
    }
    return replace(graph, node_types=graph.node_types | parents) if parents else graph


def graph_from_tables(schema: Schema, *tables: Table) -> Graph:
    """Build the training graph of tables in memory, whose `file` names are the schema's paths."""
    return training_graph(Dataset.read(schema, {table.file: InMemory(table) for table in tables}))
