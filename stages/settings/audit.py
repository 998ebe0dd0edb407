"""The held-out part of an evaluation protocol, as the leakage audit reads it."""

from .strict import Strict
from .task import SplitSettings


class HeldOut(Strict):
    """What a problem holds out, which no feature may reveal and the audit may not read.

    split:     the name of a predefined split, or the settings of one that is drawn
    edges:     whether edges are held out, and not the labels of nodes or graphs
    relation:  the relation of those edges, if the task names one
    node_type: a node type whose labels are all held out, for transfer learning
    """

    split: str | SplitSettings = SplitSettings()
    edges: bool = False
    relation: str | None = None
    node_type: str | None = None
