"""The settings of a hyperparameter search."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from .strict import Strict


class Goal(Strict):
    """A search's budget, and its optional constraint on inference time or on the score."""

    trials: PositiveInt = Field(
        default=30, description="The maximum number of candidates per split."
    )
    budget_seconds: PositiveFloat | None = Field(
        default=None, description="Start no further candidate on a split after this time."
    )
    max_inference_seconds: PositiveFloat | None = Field(
        default=None, description="Maximise the score among candidates that predict this fast."
    )
    min_score: float | None = Field(
        default=None,
        le=1,
        description="Find the fastest candidate that reaches this validation score, such as 0.8.",
    )
    repeats: NonNegativeInt = Field(
        default=2, description="Extra seeds for the three best candidates and the default one."
    )
    seed: NonNegativeInt = Field(default=0, description="The random seed of the search.")

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if self.min_score is not None and self.max_inference_seconds:
            raise ValueError("give `min_score` or `max_inference_seconds`, not both")
        return self
