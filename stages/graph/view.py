"""Views: what a split lets a stage see of the graph."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from graphmill.graph.artifact import Artifact
from graphmill.graph.featureless import structure
from graphmill.graph.record import FeatureMatrix, Relation
from graphmill.graph.store import read_graph
from graphmill.job import WHOLE_VIEW


@dataclass(frozen=True)
class View:
    """The visible part of a graph. Hidden nodes keep their rows and lose their edges.

    features: (n, f)
    visible:  (n,) bool
    """

    edges: Relation
    features: FeatureMatrix
    visible: np.ndarray


def read_view(inputs: Mapping[str, str], name: str) -> View:
    """The view `name` of `inputs["graph"]`.

    The whole graph needs no split, so all problems on it share its preprocessing. Any other view
    is a pair of masks in `inputs["split"]`.
    """
    graph = read_graph(inputs["graph"])
    if name == WHOLE_VIEW:
        return View(graph.edges, graph.nodes.features, np.ones(len(graph.nodes), bool))
    split = Artifact(inputs["split"], "split")
    edges = graph.edges.keep(split[f"views/{name}/edges"])
    # The stored degrees count the edges to hidden nodes.
    structural = graph.nodes.encoding.get("stand_in") == "structure"
    return View(
        edges,
        structure(edges) if structural else graph.nodes.features,
        split[f"views/{name}/nodes"],
    )
