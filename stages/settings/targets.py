"""The settings of `targets`: the examples of a forecast, from a table or derived from the rows."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from .strict import Strict
from .tables import Kind, LabelKind, LabelledTable, TypeName, UnknownNodes
from .times import DURATION, Duration

# The name of the table of these examples, among the node types.
TARGETS = "targets"

Aggregate = Literal["any", "count", "sum", "mean"]
AGGREGATES: tuple[Aggregate, ...] = ("any", "count", "sum", "mean")


class TargetTable(LabelledTable):
    """A row for each entity and time to predict at."""

    type: TypeName = Field(default="node", description="The entities' type.")
    id: str = Field(default="id", description="The column of the entities' ids, which may repeat.")
    time: str = Field(description="The column of the times at which the predictions are made.")
    within: Duration | None = Field(
        default=None, description="The length of the window after that time which a label sums up."
    )
    known_after: Duration | None = Field(
        default=None,
        description="How long after its time a label is known, if that is longer than `within`. "
        "Only with this key are earlier rows of this table inputs.",
    )
    features: list[str] = Field(default=[], description="Columns that are known at that time.")
    kinds: dict[str, Kind] = Field(default={}, description="Their kinds, as for nodes.")
    unknown_nodes: UnknownNodes = Field(
        default="refuse",
        description="For an id that the entities' table lacks: stop, add an entity without "
        "features, or drop the row.",
    )

    @model_validator(mode="after")
    def _has_a_label(self) -> Self:
        if self.label is None:
            raise ValueError("the key 'label' is missing")
        return self


class DerivedTargets(Strict):
    """A label for each entity and cut-off t, from its rows in the window [t, t + `within`)."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: TypeName = Field(description="The entities' type.")
    any: str | None = Field(default=None, description="A table: whether the window has a row.")
    count: str | None = Field(default=None, description="Or a table: how many rows it has.")
    sum: str | None = Field(default=None, description="Or `table.column`: their total.")
    mean: str | None = Field(default=None, description="Or `table.column`: their mean.")
    within: Duration = Field(description="The length of the window, such as `90d`.")
    known_after: Duration | None = Field(
        default=None,
        description="How long after its cut-off a label is known, if that is longer than `within`.",
    )
    via: str | None = Field(
        default=None, description="That table's foreign key to the entity, if it has several."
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
    def of(self) -> str:
        """The table or the column that is aggregated."""
        return getattr(self, self.aggregate)
