"""A user's own node tables and edge tables."""

from pathlib import Path

from graphmill.database.assembly import read_database
from graphmill.graph.record import Graph
from graphmill.tables.assembly import Tables, read_graph_tables


class Settings(Tables):
    pass


def read(settings: Settings, files: list[Path]) -> Graph:
    return read_database(settings) if settings.forecast else read_graph_tables(settings)
