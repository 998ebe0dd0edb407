"""The options of schema inference: the flags of `graphmill init` and the keywords of `fit`."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeInt, PositiveFloat

from ..errors import GraphmillError, unknown
from ..settings.strict import Strict, checked
from ..settings.tables import Kind, LabelKind, Repeats, UnknownNodes
from ..settings.training import Device

# The value that says that a table has no such column.
NONE = "none"


def _as_list(value: object) -> object:
    if isinstance(value, Mapping):
        return [f"{key}={NONE if item is None else item}" for key, item in value.items()]
    return value if isinstance(value, list | tuple) else [value]


def _as_mapping(value: object) -> object:
    if isinstance(value, Mapping):
        return value
    return dict(str(pair).rpartition("=")[::2] for pair in _as_list(value))  # type: ignore[attr-defined]


# An option that may be repeated. A mapping is read as its pairs, each spelled KEY=VALUE.
Repeated = Annotated[list[str], BeforeValidator(_as_list)]


class InitOptions(Strict):
    """What the user states. Inference fills in the rest, and never overrides a stated option."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    # The study
    task: str | None = None
    name: str | None = None
    metric: str | None = None
    time_limit: PositiveFloat | None = None
    seed: NonNegativeInt = 0
    device: Device = "auto"
    refit: bool | None = None
    inductive: bool = False
    folds: int | None = Field(default=None, ge=2)
    # The files' formats
    sheet: str | None = None
    edge_sheet: str | None = None
    table: str | None = None
    header: bool = True
    encoding: str | None = None
    quotes: bool | None = None
    decimal: str | None = None
    date_format: str | None = None
    latest_year: int | None = None
    # The label
    label: Repeated = []
    label_kind: LabelKind | None = None
    separator: str | None = None
    logarithm: bool | None = None
    missing: Repeated | None = None
    split: str | None = None
    # The columns
    id: Repeated = []
    time: Repeated = []
    kinds: Annotated[dict[str, Kind], BeforeValidator(_as_mapping)] = {}
    unknown_nodes: UnknownNodes | None = None
    # A node table and an edge table
    features: Repeated | None = None
    edge_features: Repeated | None = None
    feature_file: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    relation: str | None = None
    repeats: Repeats | None = None
    directed: bool | None = None
    same_type: bool = False
    graph: str | None = None
    show: Repeated = []
    liked: PositiveFloat | None = None
    # Linked tables
    positive: Repeated = []
    any: str | None = None
    count: str | None = None
    sum: str | None = None
    mean: str | None = None
    entity: str | None = None
    via: str | None = None
    within: str | None = None
    link: Repeated = []
    outcome: Repeated = []
    known_after: Repeated = []
    leave_out: Repeated = []

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self:
        """Validate keyword arguments. A value of None counts as not stated."""
        if extra := keys.keys() - cls.model_fields.keys():
            raise GraphmillError(unknown("argument", min(extra), cls.model_fields))
        return checked(cls, {key: value for key, value in keys.items() if value is not None})

    def stated(self, *keys: str) -> dict[str, Any]:
        """Return the options that differ from their defaults, or only those among `keys`."""
        return self.model_dump(include=set(keys) or None, exclude_defaults=True)

    def refuse(self, keys: Collection[str], reason: str) -> None:
        """Raise an error if any of these options is stated. `reason` completes the sentence."""
        if stated := self.stated().keys() & set(keys):
            raise GraphmillError(f"`{min(stated)}` {reason}")


FILE_OPTIONS = (
    "sheet",
    "table",
    "header",
    "encoding",
    "quotes",
    "decimal",
    "date_format",
    "latest_year",
)
LABEL_OPTIONS = ("label", "label_kind", "separator", "logarithm", "missing", "split")
NODE_TABLE_OPTIONS = ("id", "features", "feature_file", "show")
GRAPH_TABLE_OPTIONS = (
    *(
        "features",
        "edge_features",
        "feature_file",
        "edge_sheet",
        "logarithm",
        "graph",
        "show",
        "liked",
    ),
    *("source", "target", "weight", "relation", "repeats", "directed", "same_type"),
)
LINKED_TABLE_OPTIONS = (
    *("positive", "any", "count", "sum", "mean", "entity", "via", "within"),
    *("link", "outcome", "known_after", "leave_out"),
)
