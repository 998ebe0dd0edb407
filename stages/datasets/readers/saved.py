"""A graph that `graphmill.save_graph` wrote."""

from pathlib import Path

from graphmill.graph.record import Graph
from graphmill.settings.strict import Strict
from graphmill.storage.graphs import read_graph


class Settings(Strict):
    inductive: bool = False


def read(settings: Settings, files: list[Path]) -> Graph:
    graph = read_graph(files[0])
    return graph if settings.inductive else graph.without_cells()
