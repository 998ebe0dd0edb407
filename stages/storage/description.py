"""Statistics of a graph and its split. Each run stores them, so that a report needs neither."""

from .record import Record, stored_as


class Degrees(Record):
    """The degree distribution. `bands` counts the nodes of degree 0, 1, 2–3, 4–7, and so on."""

    bands: list[int]
    median: float
    largest: int


class ClassShare(Record):
    """A class or a histogram bin, by index and name, with its fraction of the labels."""

    number: int
    name: str
    share: float


class ForecastProtocol(Record):
    """The temporal protocol of a forecast.

    dropped: the examples removed because their labels were not known when the next period began
    frozen: whether test examples saw no rows from the test period
    untimed: the tables that have features or foreign keys, but no timestamp column
    """

    dropped: int
    frozen: bool
    untimed: list[str]


class Description(Record):
    """Statistics of a graph and its split.

    graphs: the number of graphs in a collection
    types: the number of nodes of each type
    fallback_features: the features of a featureless graph: `ids` or `structure`
    cleaning_counts: the number of rows that ingest dropped, merged or added, by reason
    split_kind: the kind of split, as the name of a module in `tasks.splits`
    split, splits, folds: the split's name, and the numbers of its repetitions and folds
    sizes: the numbers of training, validation and test examples in the first repetition
    periods: for a temporal split, the first and last timestamp of each set, as text
    later_edges: whether a node's prediction could use edges that are later than its label
    logarithm: whether the labels are log-transformed
    """

    nodes: int
    edges: int
    directed: bool = False
    graphs: int | None = None
    types: dict[str, int]
    features: int
    fallback_features: str | None = stored_as("stand_in", None)
    degrees: Degrees | None = None
    homophily: float | None = None
    cleaning_counts: dict[str, int] | None = stored_as("cleaned", None)
    warnings: list[str] = []

    split_kind: str = stored_as("of")
    split: str
    splits: int = 1
    folds: int | None = None
    sizes: tuple[int, int, int]
    periods: dict[str, tuple[str, str]] = {}
    later_edges: bool = False
    forecast: ForecastProtocol | None = None

    label_kind: str | None = None
    classes: int | None = None
    label_distribution: list[ClassShare] = stored_as("balance", [])
    logarithm: bool | None = None
