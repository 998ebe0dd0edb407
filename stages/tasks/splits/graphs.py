"""The graphs of a collection, each with a role. No edge joins two, so nothing needs hiding."""

from ...errors import GraphmillError
from ...graph.record import Graph
from ...settings.split import SplitSettings
from ...storage.artifact import Arrays
from ...storage.splits import SplitMetadata
from .nodes import described
from .stratified import random_splits


def divide(
    graph: Graph, split: str | SplitSettings, views: list[tuple[str, str]], labelled: bool
) -> tuple[Arrays, SplitMetadata]:
    """For a task that reads no labels, all graphs both validate and test."""
    if graph.collection is None:
        raise GraphmillError(
            "This task is for a collection of graphs, and the data set is a single one. Name the "
            "node table's column of graph ids with `graph`."
        )
    graphs = graph.collection.graphs
    graph_index = graph.collection.graph_index
    if not labelled:
        sizes = (0, len(graphs), len(graphs))
        return {"owners": graph_index}, SplitMetadata(name="none", sizes=sizes)
    if not graphs.labelled.any():
        raise GraphmillError("The graphs have no labels. Give a table of them under `graphs`.")
    roles = graphs.splits[split] if isinstance(split, str) else random_splits(graphs, split)
    arrays = {"owners": graph_index, "roles": roles, "targets": graphs.labels}
    return arrays, described(graphs, split, roles, "graphs")
