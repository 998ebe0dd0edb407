"""What a run records of its graph and its split, so that a report needs neither."""

from .record import Record


class Degrees(Record):
    """`bands` counts the nodes of degree 0, 1, 2 to 3, 4 to 7, and so on."""

    bands: list[int]
    median: float
    largest: int


class ClassShare(Record):
    """A class, or a range of a numeric target, with its share of the labelled examples."""

    number: int
    name: str
    share: float


class Timing(Record):
    """Of a forecast.

    dropped: the examples whose labels were not yet known when the next part began
    frozen: whether the test saw nothing from its start on
    untimed: the tables that have columns or links, and no time of their own
    """

    dropped: int
    frozen: bool
    untimed: list[str]


class Description(Record):
    """A graph and its split.

    graphs: the number of graphs in a collection
    types: the number of nodes of each type
    stand_in: what replaces the features of a graph that has none: `ids` or `structure`
    cleaned: counts of what ingest dropped or merged
    of: what the split divides, which is the name of a module in `tasks.splits`
    split, splits, folds: the name of the split, how many were drawn, and how many are folds
    sizes: the training, validation and test examples of the first split
    periods: for a split by time, the first and the last time of each part, as text to display
    later_edges: whether a node's prediction could see edges that are later than its label
    forecast: what else there is to say if the examples have times
    logarithm: whether the labels are the logarithms of the source's values
    """

    nodes: int
    edges: int
    directed: bool = False
    graphs: int | None = None
    types: dict[str, int]
    features: int
    stand_in: str | None = None
    degrees: Degrees | None = None
    homophily: float | None = None
    cleaned: dict[str, int] | None = None
    warnings: list[str] = []

    of: str
    split: str
    splits: int = 1
    folds: int | None = None
    sizes: tuple[int, int, int]
    periods: dict[str, tuple[str, str]] = {}
    later_edges: bool = False
    forecast: Timing | None = None

    label_kind: str | None = None
    classes: int | None = None
    balance: list[ClassShare] = []
    logarithm: bool | None = None
