"""A reader for a user's own node tables and edge tables."""

from pathlib import Path

from ...data.dataset import Dataset
from ...data.ingestion import training_graph
from ...graph.record import Graph
from ...io.sources import NO_SOURCES, Sources
from ...settings.schema import Schema as Settings


def read(settings: Settings, files: list[Path], sources: Sources = NO_SOURCES) -> Graph:
    graph = training_graph(Dataset.read(settings, sources))
    # Raw cells are needed only where each split fits its own encoders.
    return graph if settings.inductive or settings.forecast else graph.without_cells()
