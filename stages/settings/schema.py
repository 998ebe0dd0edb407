"""The schema of a user's data set: its typed tables, and any examples of a forecast.

An example is an (entity, cut-off time, label). The examples under `targets` are read from a
table, or their labels are aggregated from a table of events.
"""

from typing import Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from .strict import Strict
from .tables import (
    FEATURE_KINDS,
    EdgeTable,
    Key,
    Kind,
    LabelKind,
    LabelledTable,
    NodeTable,
    TypeName,
    UnknownNodes,
)
from .times import DURATION, Duration

# The name of the node type that holds the examples.
TARGETS = "targets"

Aggregate = Literal["any", "count", "sum", "mean"]
AGGREGATES: tuple[Aggregate, ...] = ("any", "count", "sum", "mean")


class GraphTable(LabelledTable):
    """A table with a row for each graph of a collection."""

    features: list[str] | None = Field(
        default=None,
        description="Feature columns of whole graphs. The default is all other named columns.",
    )
    kinds: dict[str, Kind] = Field(default={}, description=FEATURE_KINDS)


class TargetTable(LabelledTable):
    """A table of examples, with a row for each entity and cut-off time."""

    type: TypeName = Field(default="node", description="The entities' node type.")
    id: Key = Field(default="id", description="The column of the entities' ids, which may repeat.")
    time: str = Field(description="The column of cut-off times, at which predictions are made.")
    within: Duration | None = Field(
        default=None, description="The prediction horizon, over which a label is aggregated."
    )
    known_after: Duration | None = Field(
        default=None,
        description="How long after its cut-off a label is known, if that is longer than `within`. "
        "If it is set, past labels are used as features.",
    )
    features: list[str] = Field(default=[], description="Feature columns, known at the cut-off.")
    kinds: dict[str, Kind] = Field(default={}, description=FEATURE_KINDS)
    unknown_nodes: UnknownNodes = Field(
        default="refuse",
        description="For an id that the entities' table lacks: `refuse` the data, `add` an "
        "entity without features, or `drop` the row.",
    )

    @model_validator(mode="after")
    def _has_a_label(self) -> Self:
        if self.label is None:
            raise ValueError("the key 'label' is missing")
        return self


class DerivedTargets(Strict):
    """A label for each entity and cut-off t, from its events in the window [t, t + `within`)."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: TypeName = Field(description="The entities' node type.")
    any: str | None = Field(
        default=None, description="An event table. The label is whether the window has a row."
    )
    count: str | None = Field(
        default=None, description="An event table. The label is its number of rows in the window."
    )
    sum: str | None = Field(
        default=None, description="A `table.column`. The label is its sum over the window."
    )
    mean: str | None = Field(
        default=None, description="A `table.column`. The label is its mean over the window."
    )
    within: Duration = Field(description="The length of the window, such as `90d`.")
    known_after: Duration | None = Field(
        default=None,
        description="How long after its cut-off a label is known, if that is longer than `within`.",
    )
    via: str | None = Field(
        default=None, description="The event table's foreign key to the entity, if it has several."
    )

    @field_validator("within")
    @classmethod
    def _is_a_window(cls, within: str) -> str:
        parts = DURATION.fullmatch(within)
        if parts and not float(parts["amount"]):
            raise ValueError("a window must be longer than 0")
        return within

    @model_validator(mode="after")
    def _has_one_aggregate(self) -> Self:
        if len([key for key in AGGREGATES if getattr(self, key)]) != 1:
            raise ValueError("give a `path`, or exactly one of `any`, `count`, `sum` and `mean`")
        return self

    @property
    def aggregate(self) -> Aggregate:
        return next(key for key in AGGREGATES if getattr(self, key))

    @property
    def label_kind(self) -> LabelKind:
        return "classification" if self.any else "regression"

    @property
    def operand(self) -> str:
        """The table or the column that is aggregated."""
        return getattr(self, self.aggregate)


class Schema(Strict):
    """The tables of one entry of a study's `datasets`, with what its task implies for them.

    graphs:    the table of graph labels and features, in a collection
    forecast:  whether the tables are read as a temporal database, and not as a static graph
    inductive: whether training sees no held-out node, so that each split refits all column encoders
    texts:     whether the nodes also keep their columns as text, to show in ranked lists
    trust:     the tables and columns that the leakage audit must not exclude
    leaks:     the evidence against the tables and columns that `init` has already excluded
    """

    nodes: list[NodeTable] = []
    edges: list[EdgeTable] = []
    targets: TargetTable | DerivedTargets | None = None
    forecast: bool = False
    graphs: GraphTable | None = None
    inductive: bool = False
    texts: bool = False
    trust: list[str] = []
    leaks: dict[str, str] = {}
