"""The settings of the training loop."""

from typing import Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from .strict import Strict

Device = Literal["auto", "cpu", "cuda"]


class Training(Strict):
    epochs: PositiveInt = Field(
        default=500, description="The maximum number of epochs. Each is validated."
    )
    steps: PositiveInt | None = Field(
        default=None, description="Steps per epoch. `null` is one pass over the training data."
    )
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
    learning_rate: PositiveFloat = Field(default=0.01, description="Adam's learning rate.")
    weight_decay: NonNegativeFloat = Field(default=5e-4, description="The L2 penalty.")
    decayed: Literal["all", "first"] = Field(
        default="all", description="The layers that the L2 penalty applies to."
    )
    class_weights: Literal["none", "balanced"] = Field(
        default="none",
        description="`balanced` weights the loss so that a rare class counts as much as a common "
        "one. Probabilities and predictions are corrected for it. A numeric target ignores it.",
    )
    seed_offset: NonNegativeInt = Field(
        default=0,
        description="Added to each seed, for runs that are independent of earlier ones. The splits "
        "stay the same.",
    )
    prefetch: bool = Field(
        default=True,
        description="Sample the next steps in a second thread, unless training uses every core. "
        "It changes no result.",
    )
    workers: PositiveInt = Field(
        default=1,
        description="Processes that [train one model together]"
        "(../guides/scaling.md#several-workers), each on its own batches.",
    )
    checkpoint_seconds: NonNegativeFloat = Field(
        default=60.0,
        description="The minimum time between checkpoints, which are written after epochs.",
    )
    accelerate: list[Literal["triton", "sampling", "replay", "bf16"]] = Field(
        default=[],
        description="[Ways to train faster on a GPU](performance.md#gpu).",
    )
    initial: str | None = Field(
        default=None, description="A model.h5 to fine-tune, relative to the study."
    )
    negatives: PositiveInt = Field(
        default=1,
        description="Random negatives per example; for `recommend`, per step.",
    )
    batch_links: PositiveInt | None = Field(
        default=None,
        description="For `link`: the maximum number of links in a step, sampled at random. "
        "`null` is no limit. The sampler `masked` and `loss: all_pairs` ignore it.",
    )
    window: PositiveInt = Field(
        default=5,
        description="The context window for positive pairs: steps of a random walk for `embed`, "
        "and items of a user's history for `recommend`.",
    )
    margin: PositiveFloat = Field(default=0.1, description="For `recommend`: the loss's margin Δ.")
    hard_negatives: NonNegativeInt = Field(
        default=0, description="For `recommend`: the maximum number of hard negatives per item."
    )
    hard_ranks: tuple[PositiveInt, PositiveInt] = Field(
        default=(200, 1000),
        description="The range of personalised-PageRank ranks that hard negatives come from. It "
        "shrinks in proportion where the walks reach fewer items.",
    )
    curriculum: bool = Field(
        default=True, description="Use n − 1 hard negatives in epoch n, and not all from the start."
    )

    @field_validator("hard_ranks")
    @classmethod
    def _is_a_range(cls, ranks: tuple[int, int]) -> tuple[int, int]:
        if ranks[0] >= ranks[1]:
            raise ValueError("the first rank must be below the second")
        return ranks
