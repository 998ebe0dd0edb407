"""Reading a view: the part of a graph that a split leaves visible in training or evaluation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..graph.database import Database
from ..graph.featureless import degree_profile
from ..graph.flatten import all_edges
from ..graph.record import Adjacency, Graph
from ..graph.view import WHOLE_VIEW, View, whole_view
from .arrays import read_matrix
from .artifact import Arrays, Artifact, Metadata, select_group
from .graphs import read_graph
from .splits import SplitMetadata
from .validation import check_split_matches


def read_view(inputs: Mapping[str, str], name: str) -> View:
    """Read the view `name` of `inputs["graph"]`.

    The whole graph needs no split, so all problems on it share its preprocessing. Any other view
    is stored in `inputs["split"]`: two masks, and the edges' values where hiding rows changed them.
    A database's view is stored as its `View.horizons`.
    """
    graph = read_encoded_graph(inputs, name)
    view = whole_view(graph)
    if name == WHOLE_VIEW:
        return view
    arrays = Artifact(inputs["split"], "split").arrays
    if isinstance(graph, Database):
        return replace(view, horizons=arrays["horizons"])
    stored = select_group(f"views/{name}", arrays)
    edges = _select_edges(view.edges, stored["edges"], stored)
    relations = []
    for number, relation in enumerate(view.relations):
        if overrides := select_group(f"relations/{name}/{number}", arrays):
            relations.append(_select_edges(relation, overrides["kept"], overrides))
        else:  # the view hides nodes, and their edges with them
            relations.append(relation.keep(stored["nodes"][relation.pairs()].all(axis=1)))
    # Ingest computed structural features from all edges, so compute them from the visible ones.
    features = degree_profile(edges) if view.structural else view.features
    return replace(
        view, edges=edges, features=features, visible=stored["nodes"], relations=relations
    )


def _select_edges(edges: Adjacency, mask: np.ndarray, stored: Arrays) -> Adjacency:
    """Keep the edges of a mask, with any weights and features that the view stores for them."""
    values: Metadata = {name: stored[name] for name in stored.keys() & {"weights", "features"}}
    return replace(edges.keep(mask), **values)


def read_encoded_graph(inputs: Mapping[str, str], view: str) -> Graph:
    """Read the graph, with the features and encoders that were fitted for a view's split."""
    graph = read_graph(inputs["graph"])
    if "split" not in inputs:
        return graph
    split = Artifact(inputs["split"], "split")
    with split.checking():
        if isinstance(graph, Database):
            sizes = len(graph.examples), 0
        else:
            sizes = len(graph.types), len(all_edges(graph).indices)
        check_split_matches(split.arrays, split.metadata, *sizes)
        metadata = SplitMetadata.model_validate(split.metadata)
    if isinstance(graph, Database):
        graph = replace(graph, forecast=replace(graph.forecast, span=metadata.span))
        return _with_encoders(graph.without_cells(), split, metadata, 0)
    if view == WHOLE_VIEW or not metadata.refitted:
        return graph
    draw = next(number for number, views in enumerate(metadata.views) if view in views)
    return _with_encoders(graph, split, metadata, draw)


def _with_encoders(graph: Graph, split: Artifact, metadata: SplitMetadata, draw: int) -> Graph:
    node_types = dict(graph.node_types)
    for name, refitted in metadata.refitted[draw].items():
        stored = select_group(f"refitted/{draw}/{refitted.number}", split.arrays)
        features = read_matrix(stored, refitted.features)
        if features.shape[0] != len(node_types[name]):
            raise split.damaged(f"it has features for {features.shape[0]:,} rows of {name}")
        encoding = replace(node_types[name].encoding, columns=refitted.encoding.columns)
        node_types[name] = replace(node_types[name], features=features, encoding=encoding)
    return replace(graph, node_types=node_types)
