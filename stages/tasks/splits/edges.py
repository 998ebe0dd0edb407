"""The split of an edge table's labelled rows, for edge classification and regression."""

from ...errors import GraphmillError
from ...graph.record import Graph, is_known
from ...settings.split import SplitSettings
from ...storage.artifact import Arrays, add_prefix
from ...storage.splits import SplitMetadata
from .pairs import PairSplit


def divide(
    graph: Graph, split: SplitSettings, views: list[tuple[str, str]], relation: str | None = None
) -> tuple[Arrays, SplitMetadata]:
    edges = PairSplit(graph, relation, split)
    labels = edges.examples.labels
    if labels is None:
        raise GraphmillError(f"The task `edge` needs a `label` on the edges '{edges.name}'.")
    columns = edges.examples.columns()
    shared = {key: columns[key] for key in columns.keys() & {"features", "rows"}}
    arrays = add_prefix("examples", shared)
    draws = [edges.roles(number, is_known(labels)) for number in range(len(views))]
    for number, ((view, _), roles) in enumerate(zip(views, draws, strict=True)):
        examples = {"pairs": edges.pairs, "roles": roles, "targets": labels}
        arrays |= add_prefix(f"examples/{number}", examples) | edges.view(view, roles)
    return arrays, edges.metadata(draws[0]).model_copy(update={"classes": edges.relation.classes})
