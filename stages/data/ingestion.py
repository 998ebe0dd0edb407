"""Building the training graph of a data set, with the builder that its schema calls for."""

from ..graph.record import Graph
from ..io.sources import InMemory
from ..io.table import Table
from ..settings.schema import Schema
from .dataset import Dataset
from .static import StaticGraphBuilder
from .temporal import TemporalGraphBuilder


def training_graph(dataset: Dataset) -> Graph:
    builder = TemporalGraphBuilder if dataset.schema.forecast else StaticGraphBuilder
    return builder.fit_transform(dataset)


def graph_from_tables(schema: Schema, *tables: Table) -> Graph:
    """Build the training graph of tables in memory, whose `file` names are the schema's paths."""
    return training_graph(Dataset.read(schema, {table.file: InMemory(table) for table in tables}))
