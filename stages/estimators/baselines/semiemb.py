"""Semi-supervised embedding: an MLP whose hidden layer embeds the graph (Weston et al. 2012).

With g = tanh(X W₁ + b₁) and the outputs g W₂ + b₂,

    loss = task loss + λ (mean_uv ‖g_u − g_v‖² + mean_un max(0, m − ‖g_u − g_n‖)²)

where uv are the edges and un are random pairs. A prediction reads no edge.
"""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ...nn.linear import Linear
from .semi_supervised import (
    LossInputs,
    SemiSupervised,
    SemiSupervisedSettings,
    roughness,
    squared_distances,
)


class Settings(SemiSupervisedSettings):
    width: PositiveInt = Field(default=32, description="Units in the hidden layer.")
    strength: NonNegativeFloat = Field(
        default=1.0, description="λ, the weight of the embedding loss."
    )
    margin: PositiveFloat = Field(default=1.0, description="m, the hinge margin.")


class Estimator(SemiSupervised):
    def module(self, n_inputs: int, n_outputs: int, n_nodes: int) -> nn.Module:
        width = self.settings.width
        return nn.Sequential(Linear(n_inputs, width), nn.Tanh(), Linear(width, n_outputs))

    def loss(self, module: nn.Module, batch: LossInputs) -> Tensor:
        hidden_layer, activation, output_layer = module.children()
        view = batch.task.input.view
        g = activation(hidden_layer(batch.x))
        visible_nodes = np.flatnonzero(view.visible)
        random_pairs = batch.rng.choice(visible_nodes, (len(visible_nodes), 2))
        distances = (squared_distances(g, random_pairs) + 1e-12).sqrt()
        hinge_loss = (self.settings.margin - distances).relu().square().mean()
        embedding_loss = roughness(g, view) + hinge_loss
        return batch.task_loss(output_layer(g)) + self.settings.strength * embedding_loss
