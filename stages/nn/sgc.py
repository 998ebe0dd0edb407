"""SGC: simple graph convolution, a linear model on propagated features (Wu et al. 2019).

    Y = Â^depth X W + b,    Â = D̃^-½ (A + I) D̃^-½

The precompute stage computes Â^depth X, so training reads no edges. With `residual` each hop is
½ (Â + I). `normalisation` and `dropout` apply just before W. There is no activation.
"""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator
from torch import nn

from ..settings.model import Aggregation, ModelSettings, Rate
from ..settings.transform import Transform
from .linear import Linear
from .network import Layer, Network, Shape
from .normalisations import NORMALISATIONS


class Settings(ModelSettings):
    width: PositiveInt | None = Field(  # type: ignore[assignment]
        default=None, description="Factorise W with this inner dimension. `null` keeps one matrix."
    )
    dropout: Rate = Field(default=0.0, description="Dropout rate before the last linear map.")
    solver: Literal["auto", "adam"] = Field(
        default="auto",
        description="`auto` is L-BFGS where [the problem is convex](methods.md#training), and "
        "otherwise Adam.",
    )

    @model_validator(mode="after")
    def _check_linear(self) -> Self:
        if self.classifier or self.input_layer or self.activation != "relu":
            raise ValueError("sgc is linear, with no `classifier`, `input_layer` or `activation`")
        if not self.uses_raw_features():
            raise ValueError(
                "sgc propagates only the raw features: it takes no `learn_ids`, `contents`, "
                "`positional` or other extra inputs"
            )
        return self

    def uses_lbfgs(self) -> bool:
        is_plain = not (self.width or self.dropout or self.input_dropout)
        return self.solver == "auto" and is_plain and self.normalisation == "none"

    def aggregation(self) -> Aggregation:
        return "none"

    def transforms(self) -> dict[str, Transform]:
        options = {"hops": self.depth, **self.model_dump(include={"unit_features", "residual"})}
        propagation = Transform("precompute", "propagation", options, per_view=True, local=True)
        return {"features": propagation}


def build(settings: Settings, shape: Shape) -> Network:
    width = settings.width or shape.inputs
    projection = Linear(shape.inputs, width, bias=False) if settings.width else nn.Identity()
    layer = Layer(projection, settings.input_dropout, NORMALISATIONS[settings.normalisation](width))
    return Network([layer, Layer(Linear(width, shape.outputs), settings.dropout)])
