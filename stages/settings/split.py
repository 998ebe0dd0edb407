"""The settings of a generated train/validation/test split."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from .strict import Strict


class SplitSettings(Strict):
    train: PositiveFloat = Field(
        default=0.6,
        description="The size of the training set. Below 1, it is a fraction of each class or of "
        "the edges. From 1, it is a number of nodes per class.",
    )
    validation: PositiveFloat = Field(
        default=0.2,
        description="The validation set's size, like `train`. The rest is the test set.",
    )
    folds: Annotated[int, Field(ge=2)] | None = Field(
        default=None,
        description="Cross-validate: each fold is the test set of one split. `validation` is then "
        "a fraction of the other folds, 0.1 by default, and the rest is the training set.",
    )
    count: PositiveInt = Field(
        default=1, description="The number of random splits. The seeds cycle through them."
    )
    seed: NonNegativeInt = Field(default=0, description="The random seed of the splits.")
    by: Literal["auto", "chance", "time"] = Field(
        default="auto",
        description="For edges: `chance` splits at random, and `time` trains on the earliest and "
        "tests on the latest. `auto` is `time` if the edges have timestamps.",
    )

    @model_validator(mode="after")
    def _leaves_a_test_set(self) -> Self:
        sizes = (self.train, self.validation)
        if any(size >= 1 and size % 1 for size in sizes):
            raise ValueError("a size of 1 or more counts nodes per class, so it must be an integer")
        if not self.folds and sum(size for size in sizes if size < 1) >= 1:
            raise ValueError("`train` and `validation` leave no test set")
        return self

    @property
    def splits(self) -> int:
        return self.count * (self.folds or 1)
