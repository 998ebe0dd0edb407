"""What the encoder of a feature column has learned. Field names are the stored keys.

`graphmill.encoders.fitting` fits and applies them. A field that format 1 lacks has a default, under
which the column is encoded as it was then.
"""

from typing import Annotated, Literal

from pydantic import Field

from .strict import Strict

# In days: the year, the week and the day.
PERIODS = (365.2425, 7, 1)


class ScalarEncoder(Strict):
    """z = (asinh((x − centre) / spread) − mean) / scale.

    That is linear in the bulk and logarithmic in the tails. A missing value gets z = 0, and a 1 in
    a second feature if the column `lacks` any.
    """

    centre: float
    spread: float
    mean: float
    scale: float
    lacks: bool

    @property
    def width(self) -> int:
        return 1 + self.lacks


class NumberEncoder(ScalarEncoder):
    """`decimal` and `unit` are those that the column was written with, if it had any."""

    kind: Literal["number"] = "number"
    decimal: str | None = None
    unit: str | None = None


class BooleanEncoder(ScalarEncoder):
    kind: Literal["boolean"] = "boolean"


class DateEncoder(ScalarEncoder):
    """The day as a number, and its place in the year, the week and the day as points on circles.

    `order` is that of day, month and year, if the column showed it. Without `utc`, time zones and
    fractions of a second are ignored.
    """

    kind: Literal["date"] = "date"
    order: str | None = None
    utc: bool = False

    @property
    def width(self) -> int:
        return super().width + 2 * len(PERIODS)


class VocabularyEncoder(Strict):
    """`unseen` is the share of the filled training cells in which the encoder knows nothing."""

    unseen: float = 0.0


class CategoryEncoder(VocabularyEncoder):
    """One-hot, in any letter case. Empty is a category; one that is rare or new is all zeros."""

    kind: Literal["category"] = "category"
    categories: list[str]

    @property
    def width(self) -> int:
        return len(self.categories)


class TagsEncoder(VocabularyEncoder):
    """Multi-hot, in any letter case."""

    kind: Literal["tags"] = "tags"
    tags: list[str]

    @property
    def width(self) -> int:
        return len(self.tags)


class TextEncoder(VocabularyEncoder):
    """TF-IDF of the words, (1 + log count) · rarity, with each row scaled to length 1.

    In `normalised` text, all Unicode forms of a letter are the same.
    """

    kind: Literal["text"] = "text"
    words: list[str]
    rarities: list[float]
    normalised: bool = False

    @property
    def width(self) -> int:
        return len(self.words)


class VectorEncoder(Strict):
    """Each component standardised. A missing vector is as for a number."""

    kind: Literal["vector"] = "vector"
    means: list[float]
    scales: list[float]
    lacks: bool

    @property
    def width(self) -> int:
        return len(self.means) + self.lacks


Encoder = Annotated[
    NumberEncoder
    | BooleanEncoder
    | DateEncoder
    | CategoryEncoder
    | TagsEncoder
    | TextEncoder
    | VectorEncoder,
    Field(discriminator="kind"),
]
