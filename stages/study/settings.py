"""The settings that all models, all samplers and the training loop share."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Rate = Annotated[float, Field(ge=0, lt=1)]
Aggregation = Literal["none", "linear", "max", "attention", "ordered"]
Metric = Literal["accuracy", "macro_f1", "roc_auc", "r2"]
Device = Literal["auto", "cpu", "cuda"]


class Strict(BaseModel):
    """Settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Need(NamedTuple):
    """Preprocessing that a method wants: `stage` calls `graphmill.preprocess.<method>`."""

    stage: Literal["cluster", "hag", "precompute"]
    method: str
    options: dict[str, Any]
    evaluation: bool = False

    def views(self, training: str, evaluation: str) -> list[str]:
        """Which of a split's two views it is made for."""
        return [training, evaluation] if self.evaluation else [training]


class ModelSettings(Strict):
    depth: PositiveInt = Field(default=2, description="Layers, each of which reads one hop.")
    width: PositiveInt = Field(default=64, description="Units in a hidden layer.")
    dropout: Rate = Field(default=0.5, description="Dropout rate after each hidden layer.")
    input_dropout: Rate = Field(default=0.0, description="Dropout rate on the features.")
    residual: bool = Field(
        default=False,
        description="Add each hidden layer's input to its output, projected if the widths differ.",
    )
    normalisation: Literal["none", "batch", "layer"] = Field(
        default="none", description="Normalisation before each activation."
    )
    activation: Literal["relu", "elu"] = Field(default="relu", description="The non-linearity.")
    classifier: bool = Field(
        default=False,
        description="Make all `depth` layers hidden ones, and end with a linear layer.",
    )
    unit_features: bool = Field(
        default=False, description="Divide each node's features by their L1 norm."
    )

    def aggregation(self) -> Aggregation:
        """How the layers combine neighbours. `linear` is any sum with fixed coefficients."""
        return "linear"

    def hops(self) -> int:
        """The blocks that the network reads."""
        return 0 if self.aggregation() == "none" else self.depth

    def needs(self) -> dict[str, Need]:
        """Preprocessing by name. One called `features` replaces the nodes' features."""
        return {}


class SamplerSettings(Strict):
    def needs(self, model: ModelSettings) -> dict[str, Need]:
        """Preprocessing by name, which the sampler finds in `Scene.prepared`."""
        return {}

    def objection(self, model: ModelSettings) -> str | None:
        """Why this sampler cannot train that model, if it cannot."""
        return None


class Training(Strict):
    epochs: PositiveInt = Field(default=500, description="The most passes over the training nodes.")
    patience: PositiveInt | None = Field(
        default=50,
        description="Stop when neither the validation score nor the validation loss has improved "
        "for this many epochs. `null` never stops early.",
    )
    keep: Literal["score", "loss", "last"] = Field(
        default="score",
        description="The epoch whose weights are kept: best validation score (the loss breaks "
        "ties), best validation loss, or the last.",
    )
    learning_rate: PositiveFloat = Field(default=0.01, description="Adam's step size.")
    weight_decay: NonNegativeFloat = Field(default=5e-4, description="The L2 penalty.")
    decayed: Literal["all", "first"] = Field(
        default="all", description="The layers that the L2 penalty applies to."
    )


class RandomSplit(Strict):
    train: PositiveFloat = Field(
        default=0.6, description="Below 1, the share of each class; from 1, the nodes per class."
    )
    validation: PositiveFloat = Field(
        default=0.2, description="The same for validation. The remaining nodes are the test set."
    )
    count: PositiveInt = Field(default=1, description="Splits to draw. Seed i uses i mod `count`.")
    seed: NonNegativeInt = Field(default=0, description="Seeds the draw.")

    @model_validator(mode="after")
    def _leaves_a_test_set(self) -> Self:
        sizes = (self.train, self.validation)
        if any(size >= 1 and size % 1 for size in sizes):
            raise ValueError("a size of 1 or more counts nodes per class, so it must be whole")
        if sum(size for size in sizes if size < 1) >= 1:
            raise ValueError("the shares of train and validation leave no test nodes")
        return self
