"""A reader for a graph that `graphmill.save_graph` wrote."""

from pathlib import Path

from ...errors import GraphmillError
from ...graph.record import Graph
from ...settings.audit import HeldOut
from ...settings.strict import Strict
from ...storage.graphs import read_graph


class Settings(Strict):
    inductive: bool = False
    held_out: HeldOut = HeldOut()


def read(settings: Settings, files: list[Path]) -> Graph:
    graph = read_graph(files[0])
    leaks = graph.audit.edge_leaks if graph.audit and settings.held_out.edges else {}
    for name, evidence in leaks.items():
        raise GraphmillError(
            f"{files[0]}: {name} {evidence}, which leaks in this task. Save the graph without "
            "that column, or with it under `trust`."
        )
    return graph.without_node_cells() if settings.held_out.edges else graph
