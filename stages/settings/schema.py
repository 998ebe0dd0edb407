"""The schema of a user's data set: its typed tables, keys, timestamps and target."""

from .strict import Strict
from .tables import EdgeTable, LabelledTable, NodeTable
from .targets import DerivedTargets, TargetTable


class Schema(Strict):
    """The tables of one entry of a study's `datasets`, with what its task implies for them.

    graphs:    the table of graph labels, in a collection
    forecast:  whether the tables are read as a temporal database, and not as a static graph
    inductive: whether each split refits the column encoders without its held-out nodes
    texts:     whether the nodes also keep their columns as text, to show in ranked lists
    """

    nodes: list[NodeTable] = []
    edges: list[EdgeTable] = []
    targets: TargetTable | DerivedTargets | None = None
    forecast: bool = False
    graphs: LabelledTable | None = None
    inductive: bool = False
    texts: bool = False
