"""What a search aims for."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from .strict import Strict


class Goal(Strict):
    """The budget of a search, and its limit on time or score if it has one."""

    trials: PositiveInt = Field(default=30, description="The most designs to try on each split.")
    budget_seconds: PositiveFloat | None = Field(
        default=None, description="Try no further design on a split once this is used up."
    )
    max_inference_seconds: PositiveFloat | None = Field(
        default=None, description="Find the best score among designs that predict this fast."
    )
    min_score: float | None = Field(
        default=None,
        le=1,
        description="Or find the fastest design with this validation score, such as 0.8.",
    )
    repeats: NonNegativeInt = Field(
        default=2, description="Further seeds for the three best designs and the first one."
    )
    seed: NonNegativeInt = Field(default=0, description="Seeds the choice of designs.")

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if self.min_score is not None and self.max_inference_seconds:
            raise ValueError("give `min_score` or `max_inference_seconds`, not both")
        return self
