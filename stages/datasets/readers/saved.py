"""A reader for a graph that `graphmill.save_graph` wrote."""

from pathlib import Path

from ...graph.record import Graph
from ...settings.strict import Strict
from ...storage.graphs import read_graph


class Settings(Strict):
    inductive: bool = False


def read(settings: Settings, files: list[Path]) -> Graph:
    graph = read_graph(files[0])
    return graph if settings.inductive else graph.without_cells()
