"""Reading a view from a graph and its split."""

from collections.abc import Mapping

import numpy as np

from graphmill.graph.featureless import structure
from graphmill.graph.flatten import flatten
from graphmill.graph.view import WHOLE_VIEW, View
from graphmill.storage.artifact import Artifact
from graphmill.storage.graphs import read_graph
from graphmill.storage.validation import require_split_fit


def read_view(inputs: Mapping[str, str], name: str) -> View:
    """The view `name` of `inputs["graph"]`.

    The whole graph needs no split, so all problems on it share its preprocessing. Any other view
    is a pair of masks in `inputs["split"]`.
    """
    graph = read_graph(inputs["graph"])
    flat, types = flatten(graph), graph.types if len(graph.node_types) > 1 else None
    if "split" in inputs:
        split = Artifact(inputs["split"], "split")
        with split.checking():
            require_split_fit(
                split.arrays, split.metadata, len(flat.nodes), len(flat.edges.indices)
            )
    if name == WHOLE_VIEW:
        return View(flat.edges, flat.nodes.features, np.ones(len(flat.nodes), bool), types)
    edges = flat.edges.keep(split[f"views/{name}/edges"])
    # The stored degrees count the hidden edges.
    structural = flat.nodes.encoding.get("stand_in") == "structure"
    features = structure(edges) if structural else flat.nodes.features
    return View(edges, features, split[f"views/{name}/nodes"], types)
