"""The layout of a split artifact: which examples train, validate and test, in each of its draws."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..graph.record import Adjacency, Encoding, Role
from .artifact import Arrays, Artifact, within
from .record import Record

# Of a relation: the first node of its sources' type and the one after the last; then its targets'.
NodeRanges = list[tuple[int, int]]


class Refitted(Record):
    """A node type's encoders as one split fitted them, and the width of its features."""

    number: int
    encoding: Encoding
    features: int


class SplitMetadata(Record):
    """What the draws share. The sizes and the periods are those of the first.

    of:       the file in `tasks/splits/` that made it
    views:    the names of each draw's training view and evaluation view
    sizes:    the examples that train, validate and test
    refitted: for each draw, by node type, the encoders that saw its training rows alone
    density:  the share of all pairs that are linked, estimated without the test edges
    periods:  the first and the last time of each part, as text

    A forecast's also has:

    column:   the name of the examples' own split, if that gave the roles
    dropped:  the examples whose labels were not yet known when the next part began
    span:     the length of the training period
    frozen:   whether the test sees nothing from its start on
    """

    of: str = ""
    name: str
    views: list[tuple[str, str]] = []
    sizes: tuple[int, int, int]
    classes: list[str] | None = None
    logarithm: bool = False
    separator: str = "|"
    folds: int | None = None

    labelled_types: list[int] = []
    transfer_types: list[int] = []
    future: dict[str, NodeRanges] = {}
    later_edges: bool = False
    refitted: list[dict[str, Refitted]] = []

    relation: str | None = None
    ends: NodeRanges = []
    symmetric: bool = True
    density: float | None = None
    periods: dict[str, tuple[str, str]] = {}

    column: str | None = None
    dropped: int = 0
    span: float = 0.0
    frozen: bool = False

    @property
    def ordered(self) -> bool:
        """Whether (u, v) and (v, u) are two different pairs that could both be asked about."""
        return not self.symmetric and self.ends[0] == self.ends[1]

    @property
    def possible_pairs(self) -> int:
        """How many edges the relation could have."""
        sources, targets = (stop - start for start, stop in self.ends)
        if self.ends[0] != self.ends[1]:
            return sources * targets
        return sources * (sources - 1) // (2 if self.symmetric else 1)


@dataclass(frozen=True)
class Split:
    """One draw over k examples: all nodes, all graphs of a collection, or pairs of nodes.

    roles:       (k,) int8 of `Role`
    labels:      (k, …) as those of `Nodes`, or 1 for a link and 0 for none
    pairs:       (k, 2) source and target
    features:    (k, f) of the pairs' own rows
    rows:        (k,) the pairs' row numbers in their file
    times:       (k,) the pairs', if the split goes by them
    weights:     (k,) those of a user's rows, such as ratings
    history:     (k, 2) user and item, by user and then by time
    graph_index: (n,) each node's graph
    transfer:    the edges from the type that has no labels
    future:      the `pairs` and any `labels` of each relation that is only to be predicted
    """

    metadata: SplitMetadata
    roles: np.ndarray
    labels: np.ndarray
    pairs: np.ndarray
    features: np.ndarray | None = None
    rows: np.ndarray | None = None
    times: np.ndarray | None = None
    weights: np.ndarray | None = None
    history: np.ndarray | None = None
    graph_index: np.ndarray | None = None
    transfer: Adjacency | None = None
    future: dict[str, Arrays] = field(default_factory=dict)

    def without_test(self) -> "Split":
        """What an estimator may be given: no label but those that train and validate."""
        hidden = replace(self, rows=None, history=None, future={})
        if len(self.pairs):
            kept = np.isin(self.roles, [Role.TRAIN, Role.VALIDATION])
            names = ("roles", "labels", "pairs", "features", "times", "weights")
            columns = {name: getattr(self, name) for name in names}
            return replace(hidden, **{n: c[kept] for n, c in columns.items() if c is not None})
        roles = np.where(self.roles == Role.TEST, Role.NONE, self.roles).astype(np.int8)
        labels = self.labels.copy()
        labels[roles == Role.NONE] = np.nan if labels.dtype.kind == "f" else -1
        return replace(hidden, roles=roles, labels=labels)


def read_split_metadata(path: str | Path) -> SplitMetadata:
    artifact = Artifact(path, "split")
    with artifact.checking():
        return SplitMetadata.model_validate(artifact.metadata)


def read_split(path: str | Path, number: int) -> Split:
    arrays = Artifact(path, "split").arrays
    metadata = read_split_metadata(path)
    if examples := within(f"examples/{number}", arrays):
        return Split(
            metadata,
            examples["roles"],
            examples.get("targets", np.ones(len(examples["roles"]), np.int8)),
            examples["pairs"],
            features=arrays.get("examples/features"),
            rows=arrays.get("examples/rows"),
            times=examples.get("times"),
            weights=examples.get("weights"),
            history=arrays.get("history", examples["pairs"]),
        )
    transfer = within("transfer", arrays)
    return Split(
        metadata,
        arrays["roles"][number] if "roles" in arrays else np.empty(0, np.int8),
        arrays.get("targets", np.empty(0, np.int32)),
        np.empty((0, 2), np.int32),
        graph_index=arrays.get("owners"),
        transfer=Adjacency(transfer["indptr"], transfer["indices"]) if transfer else None,
        future={name: within(f"future/{name}", arrays) for name in metadata.future},
    )
