"""A user's own node tables and edge tables."""

from pathlib import Path

from ...data.assembly import Tables, read_graph_tables
from ...data.database import read_database
from ...graph.record import Graph


class Settings(Tables):
    pass


def read(settings: Settings, files: list[Path]) -> Graph:
    return read_database(settings) if settings.forecast else read_graph_tables(settings)
