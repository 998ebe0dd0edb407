"""Views: what a split lets a stage see of the graph."""

from dataclasses import dataclass

import numpy as np

from graphmill.graph.record import Adjacency, FeatureMatrix

# The name of the view that hides nothing.
WHOLE_VIEW = "whole"


@dataclass(frozen=True)
class View:
    """The visible part of a graph. Hidden nodes keep their rows and lose their edges.

    features: (n, f)
    visible:  (n,) bool
    types:    (n,) int16, the number of each node's type; None where there is only one
    """

    edges: Adjacency
    features: FeatureMatrix
    visible: np.ndarray
    types: np.ndarray | None = None

    def node_types(self) -> np.ndarray:
        return np.zeros(len(self.visible), np.int16) if self.types is None else self.types
