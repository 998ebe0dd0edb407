"""A reader for a user's own node tables and edge tables."""

from pathlib import Path

from ...audit.exclusion import audited_graph
from ...graph.record import Graph
from ...io.sources import NO_SOURCES, Sources
from ...settings.audit import HeldOut
from ...settings.schema import Schema


class Settings(Schema):
    held_out: HeldOut = HeldOut()


def read(settings: Settings, files: list[Path], sources: Sources = NO_SOURCES) -> Graph:
    graph = audited_graph(settings, settings.held_out, sources)
    # Raw cells are needed only where each split fits its own encoders.
    return graph if settings.inductive or settings.forecast else graph.without_cells()
