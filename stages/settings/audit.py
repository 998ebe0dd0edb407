"""The settings of the leakage audit, among them the held-out part of an evaluation protocol."""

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


class AuditSettings(Strict):
    """The settings of a reader of arrays. A data set of the catalogue has no `held_out`."""

    held_out: HeldOut | None = None
    trust: list[str] = []
