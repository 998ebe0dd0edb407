"""Labelled edges, each with a role."""

from graphmill.errors import GraphmillError
from graphmill.graph.record import Graph, is_known
from graphmill.settings.random_split import RandomSplit
from graphmill.storage.artifact import Arrays, Metadata, nested
from graphmill.tasks.splits.pairs import PairSplit


def divide(
    graph: Graph, split: RandomSplit, views: list[str], relation: str | None = None
) -> tuple[Arrays, Metadata]:
    edges, arrays = PairSplit(graph, relation, split), Arrays()
    if edges.relation.labels is None:
        raise GraphmillError(f"The task `edge` needs a `label` on the edges '{edges.name}'.")
    targets = edges.relation.labels[edges.entries]
    splits = [edges.roles(number, is_known(targets)) for number in range(len(views))]
    for number, (view, roles) in enumerate(zip(views, splits, strict=True)):
        examples = {"pairs": edges.pairs, "roles": roles, "targets": targets}
        arrays |= nested(f"examples/{number}", examples) | edges.view(view, roles)
    return arrays, edges.metadata(splits[0]) | {"classes": edges.relation.classes}
