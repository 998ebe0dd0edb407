"""What a saved model answers for new tables, or for pairs of nodes."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pyarrow as pa
import torch

from ..data.builder import NewGraph, Overlap, assemble_like
from ..data.examples import example_names
from ..data.reuse import NewFiles, Pairs, read_new_tables, read_pairs
from ..errors import GraphmillError
from ..estimators.pipeline import Pipeline
from ..graph.database import Database
from ..graph.flatten import identities
from ..io.ids import NO_IDS, id_order, places
from ..storage.embedding_index import EmbeddingIndex
from ..tasks.graph import graph_outputs
from ..tasks.pairs import pair_outputs
from .forecasting import asked, refuse_time

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What to predict for.

    pairs: the path of a table of pairs
    flags: the keys of `nodes` and `edges` that differ from those of the model's study
    join:  whether the tables extend the training graph; with None, their ids decide
    at:    for a forecast, the time to predict as of
    """

    files: NewFiles
    pairs: str | None = None
    flags: Mapping[str, Any] = field(default_factory=dict)
    join: bool | None = None
    at: str | None = None

    @property
    def has_tables(self) -> bool:
        return bool(self.files.nodes or self.files.edges)


@torch.no_grad()
def score(pipeline: Pipeline, request: Request) -> pa.Table:
    """A row for each pair, each listed node, each graph of a collection, or each example."""
    refuse_time(pipeline.graph, request.at)
    if isinstance(pipeline.graph, Database):
        names, output = _score_examples(pipeline, request)
    else:
        _check(pipeline.metadata.task.name, request)
        names, output = (_score_pairs if request.pairs else _score_rows)(pipeline, request)
    if not output.isfinite().all():
        raise GraphmillError(
            "The model's outputs overflow. Check for weights or features far larger than it saw."
        )
    # What only describes a row comes last, so that the first columns are the same for any model.
    last = {name: names.pop(name) for name in ("type", "new_node") if name in names}
    return pa.table(names | pipeline.target.columns(output) | last)


def _check(task: str, request: Request) -> None:
    trained = f"The model was trained for the task {task}."
    if task == "recommend":
        raise GraphmillError(f"{trained} Use `graphmill recommend`.")
    of_pairs = task in ("link", "edge")
    if of_pairs != bool(request.pairs):
        raise GraphmillError(f"{trained} {'Give it' if of_pairs else 'Leave out'} --pairs.")
    if not (request.has_tables or request.pairs):
        raise GraphmillError("Give the rows to predict for, with --nodes and any --edges.")


def _score_examples(pipeline: Pipeline, request: Request) -> tuple[dict[str, Any], torch.Tensor]:
    """In the order in which they were given."""
    if request.join is False:
        raise GraphmillError("A forecast goes on from the rows that it has. Leave out --alone.")
    view, examples = asked(
        cast(Database, pipeline.graph), request.files, request.pairs, request.flags, request.at
    )
    assert view.database
    names = example_names(view.database, examples)
    distinct, places_among = np.unique(examples, return_inverse=True)
    output = pipeline.predict_on(view, distinct).vectors[places_among]
    return {name: names[name] for name in names.column_names if name != "row"}, output


def _score_rows(pipeline: Pipeline, request: Request) -> tuple[dict[str, Any], torch.Tensor]:
    new = new_graph(pipeline, request, {})
    graph = new.graph
    if graph.collection and pipeline.metadata.task.name in ("graph", "separate"):
        outputs = pipeline.predict(graph, np.arange(len(graph.types)))
        ids = graph.collection.graphs.ids
        return {"id": ids}, graph_outputs(outputs, graph.collection.graph_index)
    wanted = new.listed | new.named if _edges_list_nodes(pipeline, request) else new.listed
    if types := pipeline.metadata.predicted_types:
        wanted = wanted & np.isin(graph.types, types)
    if not wanted.any():
        kinds = " or ".join(list(graph.node_types)[number] for number in types or [0])
        raise GraphmillError(f"The tables have no {kinds} to predict for. List some in --nodes.")
    names = identities(graph)
    nodes = np.flatnonzero(wanted)
    nodes = nodes[id_order(names["id"].take(nodes).combine_chunks())]
    nodes = nodes[graph.types[nodes].argsort(kind="stable")]
    columns = {name: names[name].take(nodes) for name in names.column_names}
    return columns, pipeline.predict(graph, nodes).vectors


def _edges_list_nodes(pipeline: Pipeline, request: Request) -> bool:
    """Whether the nodes that only the edges name are asked about too."""
    keys = [relation.encoding.settings for relation in pipeline.graph.relations.values()]
    adding = any({**table, **request.flags}.get("unknown_nodes") == "add" for table in keys)
    return adding or not request.files.nodes


def _score_pairs(pipeline: Pipeline, request: Request) -> tuple[dict[str, Any], torch.Tensor]:
    """From the stored outputs, unless there are new tables or new ids."""
    index = cast(EmbeddingIndex, pipeline.model.index)
    relation = pipeline.graph.relations[str(pipeline.metadata.relation)]
    features = pipeline.metadata.pair_features
    pairs = read_pairs(str(request.pairs), relation, request.flags, index.ids, features)
    found = [places(column.cells, index.ids_of(end)) for end, column in enumerate(pairs.ends)]
    unknown = np.column_stack(found) < 0
    can_add_nodes = pipeline.metadata.has_training_rows and not pipeline.refusal()
    if request.has_tables or (unknown.any() and can_add_nodes):
        output, unknown = _score_on_new_graph(pipeline, request, pairs, index.types)
    else:
        _refuse_unknown(pairs, unknown, index.types)
        numbers = np.column_stack(found) + [end.start for end in index.ends]
        output = pair_outputs(
            pipeline.stored_outputs(), numbers, pairs.features, relation.symmetric
        )
    new_node = unknown.any(axis=1)
    if new_node.any():
        log.warning(
            "%s of the pairs name an id that no table has. It is scored as a node without features "
            "or edges, and the column new_node marks those pairs.",
            f"{new_node.sum():,}",
        )
    names = {"source": pairs.sources.cells, "target": pairs.targets.cells, "new_node": new_node}
    return names, output


def _score_on_new_graph(
    pipeline: Pipeline, request: Request, pairs: Pairs, types: list[str]
) -> tuple[torch.Tensor, np.ndarray]:
    """The pairs' outputs, and (k, 2) whether each end is only named by the pairs."""
    ends = list(zip(types, pairs.ends, strict=True))
    asked = dict.fromkeys(types, NO_IDS)
    for name, column in ends:
        asked[name] = pa.concat_arrays([asked[name], column.cells])
    new = new_graph(pipeline, request, asked)
    graph = new.graph
    numbers = np.column_stack(
        [
            graph.span(name).start + places(column.cells, graph.node_types[name].ids)
            for name, column in ends
        ]
    )
    if request.flags.get("unknown_nodes") == "refuse":
        _refuse_unknown(pairs, new.isolated[numbers], types)
    nodes = np.unique(numbers)
    if pipeline.metadata.task.name == "link" and not pipeline.estimator.scores_from_ends:
        nodes = np.arange(len(graph.types))
    symmetric = graph.relations[str(pipeline.metadata.relation)].symmetric
    outputs = pipeline.predict(graph, nodes)
    output = pair_outputs(outputs, nodes.searchsorted(numbers), pairs.features, symmetric)
    return output, new.isolated[numbers]


def _refuse_unknown(pairs: Pairs, unknown: np.ndarray, types: list[str]) -> None:
    for column, mask, name in zip(pairs.ends, unknown.T, types, strict=True):
        column.forbid(mask, f"is the id of no {name} in the graph. Correct it, or remove the row.")


def new_graph(pipeline: Pipeline, request: Request, asked: Mapping[str, pa.Array]) -> NewGraph:
    """`asked` has, by type, further ids that must be nodes."""
    if reason := pipeline.refusal():
        raise GraphmillError(
            f"The model cannot read new tables: {reason}. Add the new rows to the study's tables, "
            "and run it again."
        )
    join = _join(pipeline, request)
    edge_features = pipeline.estimator.reads_edge_features
    nodes, edges = read_new_tables(pipeline.graph, request.files, request.flags, edge_features)
    new = assemble_like(pipeline.graph, nodes, edges, join, asked)
    if join is None and _looks_like_another_graph(new.overlap):
        raise GraphmillError(
            f"{new.overlap.known:,} of the {new.overlap.listed:,} ids are in the training graph, "
            "but most have other features and other edges there. Give --alone if this is another "
            "graph that happens to use the same ids, or --join if they are the same nodes."
        )
    if request.has_tables:
        _announce(new, chosen=join is False)
    return new


def _join(pipeline: Pipeline, request: Request) -> bool | None:
    """What the request says, unless the model leaves no choice."""
    if pipeline.graph.collection:
        obstacle = "The graphs of a collection stand alone."
    elif not pipeline.metadata.has_training_rows:
        obstacle = (
            "The model was saved by Graphmill 0.1.0 without its training graph, which is no longer "
            "in data/. To score nodes among their old neighbours, give the old tables too."
        )
        if request.join is None:
            log.warning(obstacle)
    else:
        return request.join
    if request.join:
        raise GraphmillError(f"{obstacle} Leave out --join.")
    return False


def _looks_like_another_graph(overlap: Overlap) -> bool:
    """Most ids are known, most of those have other features, and most of their edges are new."""
    return (
        2 * overlap.known > overlap.listed
        and 2 * overlap.changed > overlap.known
        and 2 * overlap.unheard_of > overlap.between_known
    )


def _announce(new: NewGraph, chosen: bool) -> None:
    overlap = new.overlap
    if new.known.any():
        counts = {name: f"{count:,}" for name, count in vars(overlap).items()}
        message = (
            "Joined the tables to the training graph. It knew {known} of their {listed} nodes, and "
            "had {repeated} of their {edges} edges."
        )
        log.info(message.format(**counts))
    else:
        reason = "" if chosen else ", since the training graph has none of their ids"
        log.info("The tables stand alone%s.", reason)
    for key, done in (("dropped_edges", "Edges dropped"), ("added_nodes", "Nodes added")):
        if count := new.graph.cleaned.get(key):
            log.info("%s for unknown ids: %s.", done, f"{count:,}")
