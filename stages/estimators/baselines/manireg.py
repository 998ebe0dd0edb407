"""Manifold regularisation: a linear model that is smooth along the edges (Belkin et al. 2006).

With f = X W + b,

    loss = task loss + γ mean_uv ‖f_u − f_v‖²

over the edges. The weight decay is the paper's ambient penalty. A prediction reads no edge.
"""

from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from ...nn.linear import Linear
from .semi_supervised import LossInputs, SemiSupervised, SemiSupervisedSettings, roughness


class Settings(SemiSupervisedSettings):
    smoothness: NonNegativeFloat = Field(
        default=1.0, description="γ, the weight of the graph penalty."
    )


class Estimator(SemiSupervised):
    def module(self, n_inputs: int, n_outputs: int, n_nodes: int) -> nn.Module:
        return Linear(n_inputs, n_outputs)

    def loss(self, module: nn.Module, batch: LossInputs) -> Tensor:
        f = module(batch.x)
        penalty = roughness(f, batch.task.input.view)
        return batch.task_loss(f) + self.settings.smoothness * penalty
