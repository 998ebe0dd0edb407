"""The settings that models share."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from .strict import Strict
from .transform import Transform

Rate = Annotated[float, Field(ge=0, lt=1)]
Aggregation = Literal[
    "none", "linear", "max", "attention", "ordered", "typed", "edgewise", "subgraph"
]  # fmt: skip
Activation = Literal["relu", "elu", "tanh", "none"]
Normalisation = Literal["none", "batch", "layer", "pair"]
Direction = Literal["along", "both", "ignored"]
Relations = Literal["merged", "separate"]


class EstimatorSettings(Strict):
    """The base of the settings of anything that a study may list under `models`."""

    # The tasks that it can serve. If there are none, it serves all.
    tasks: ClassVar[tuple[str, ...]] = ()
    # Its default sampler, in place of the task's.
    sampler: ClassVar[str | None] = None
    # A trivial method reads no input. It is a yardstick, and wins only if no other is listed.
    trivial: ClassVar[bool] = False
    # Whether it is made of the study's other models, and so is fitted after them.
    combines: ClassVar[bool] = False
    # Whether listing it makes a forecast of labelled edges that have times.
    prefers_time: ClassVar[bool] = False
    # Modules that it imports only as it runs, which a run then loads once for all of its jobs.
    imports: ClassVar[tuple[str, ...]] = ()

    def hops(self) -> int:
        """The number of blocks that it reads."""
        return 0

    def ignores_edges(self) -> bool:
        return False


class ModelSettings(EstimatorSettings):
    """The settings that all networks share."""

    depth: PositiveInt = Field(default=2, description="Layers, each of which reads one hop.")
    width: PositiveInt = Field(default=64, description="Units in a hidden layer.")
    dropout: Rate = Field(default=0.5, description="Dropout rate after each hidden layer.")
    input_dropout: Rate = Field(default=0.0, description="Dropout rate on the features.")
    residual: bool = Field(
        default=False,
        description="Add each hidden layer's input to its output, projected in the first layer.",
    )
    normalisation: Normalisation = Field(
        default="none", description="Normalisation before each activation. `pair` is PairNorm."
    )
    activation: Activation = Field(default="relu", description="The non-linearity.")
    classifier: bool = Field(
        default=False,
        description="Make all `depth` layers hidden ones, and end with a linear layer.",
    )
    input_layer: bool = Field(
        default=False, description="Begin with a layer that reads each node's own inputs alone."
    )
    direction: Direction = Field(
        default="along",
        description="On directed edges, `along` hears the senders only. `both` hears senders and "
        "receivers, with weights for each, and `ignored` hears them alike.",
    )
    relations: Relations = Field(
        default="merged", description="`separate` gives each relation weights of its own."
    )
    labels: bool = Field(
        default=False,
        description="Read the training labels too. Each step hides those that it learns from.",
    )
    correct_and_smooth: bool = Field(
        default=False,
        description="After training, spread the training errors and labels along the edges.",
    )
    projection: PositiveInt | None = Field(
        default=None, description="More features than this are projected to this many."
    )
    piecewise: bool = Field(
        default=False, description="Extra features: where each number lies among its octiles."
    )
    structure: bool = Field(
        default=False,
        description="Extra features: degrees, total weight, PageRank, the clustering coefficient, "
        "and the mean of the features of a node's edges.",
    )
    spectral: NonNegativeInt = Field(
        default=0, description="Extra features that say where in the graph a node lies."
    )
    unit_features: bool = Field(
        default=False, description="Divide each node's features by their L1 norm."
    )
    learn_ids: bool = Field(
        default=False, description="Learn a vector for each node, beside its features."
    )
    contents: PositiveInt | None = Field(
        default=None,
        description="Read vectors of this width in place of the features: their projection, the "
        "node's DeepWalk vector, and the means of both over its neighbours.",
    )
    positional: Literal["none", "walk", "laplacian"] = Field(
        default="none",
        description="Extra features: the chances that a random walk is back after 1, 2, … steps, "
        "or eigenvectors of the Laplacian.",
    )
    positional_width: PositiveInt = Field(default=16, description="How many positional features.")
    random_features: NonNegativeInt = Field(
        default=0, description="Extra features that are noise, drawn anew at each step."
    )
    embedding: PositiveInt = Field(
        default=64, description="The outputs per node, in any task but `node`."
    )
    decoder: Literal["auto", "dot", "mlp"] = Field(
        default="auto",
        description="How `link` and `edge` score two embeddings. `auto` is `mlp` where the order "
        "of a pair matters or its row has features, and otherwise `dot`.",
    )
    readout: Literal["sum", "mean", "max"] = Field(
        default="sum", description="How `graph` and `separate` pool the outputs of a graph's nodes."
    )

    # Whether `learn_ids` gives it those alone.
    ids_replace_features: ClassVar[bool] = False
    reads_edge_features: ClassVar[bool] = False
    reads_common_neighbours: ClassVar[bool] = False
    # Whether its layers can have weights for each relation and direction.
    separable: ClassVar[bool] = False

    @model_validator(mode="after")
    def _can_read_those_edges(self) -> Self:
        if self.separates_edges() and not self.separable:
            raise ValueError("this model takes neither `direction: both` nor `relations: separate`")
        if self.direction != "along" and self.transforms().keys() & {"edges", "features"}:
            raise ValueError("this model prepares its edges beforehand, and takes no `direction`")
        return self

    def separates_edges(self) -> bool:
        return self.direction == "both" or self.relations == "separate"

    def ignores_edges(self) -> bool:
        from_edges = self.structure or self.spectral or self.correct_and_smooth
        return not (self.hops() or self.transforms() or self.learn_ids or from_edges)

    def plain_inputs(self) -> bool:
        """Whether it reads the features alone."""
        extras = self.random_features or self.projection or self.piecewise or self.structure
        return self.portable() and self.positional == "none" and not extras

    def portable(self) -> bool:
        """Whether it can be applied to nodes other than those of its own graph."""
        return not (self.learn_ids or self.contents or self.labels or self.spectral)

    def convex(self) -> bool:
        """Whether it is one linear layer, to be fitted by L-BFGS wherever the loss is convex."""
        return False

    def aggregation(self) -> Aggregation:
        """How the layers combine neighbours. `linear` is any sum with fixed coefficients."""
        return "linear"

    def operator(self) -> tuple[str, bool] | None:
        """The fields of an `Operator`, if a layer sees its input only through that matrix."""
        return None

    def self_loops(self) -> bool:
        """Whether a node is among its own neighbours."""
        return self.operator() is not None or self.aggregation() == "attention"

    def hops(self) -> int:
        return 0 if self.aggregation() == "none" else self.depth

    def transforms(self) -> dict[str, Transform]:
        """The transforms it needs, by name. `features` and `edges` replace the graph's."""
        transforms = {}
        if self.contents:
            options = {"width": self.contents}
            transforms["contents"] = Transform("precompute", "contents", options, carried=True)
        if self.positional != "none":
            method = f"{self.positional}_positions"
            options = {"width": self.positional_width}
            transforms["positions"] = Transform("precompute", method, options, per_view=True)
        return transforms


class SummingSettings(ModelSettings):
    """The settings of a model that sums its neighbours, so that its states can grow."""

    normalisation: Normalisation = Field(
        default="layer",
        description="Normalisation before each activation. Without it, states grow with depth.",
    )


class AutoencoderSettings(ModelSettings):
    """The settings of the graph auto-encoders."""

    width: PositiveInt = Field(default=32, description="Units in a hidden layer.")
    embedding: PositiveInt = Field(default=16, description="The outputs per node.")
    loss: Literal["sampled", "all_pairs"] = Field(
        default="sampled",
        description="`all_pairs` is the authors' loss, on all edges that the model reads. It "
        "applies to full batches of undirected links among nodes of one type, with the decoder "
        "`dot`. Elsewhere the task samples its own.",
    )

    tasks = ("link", "edge")

    def operator(self) -> tuple[str, bool]:
        return "symmetric", True
