"""AS-GCN: layer-wise sampling that learns to lower its own variance (Huang et al. 2018).

With V the layer above, x̄ its mean features and c_u = ‖Â[V, u]‖, it makes t independent draws by

    q(u) ∝ c_u (elu(a · x_u + b · x̄) + 1) (elu(a · x_u) + 1)

and weights each 1 / (t q), which is unbiased. The variance of the top layer's sums is
Σ_u c_u² ‖h_u‖² / q(u), less a constant. After each step a and b descend its logarithm. The
authors' relu is elu here, because one unlucky step would leave a relu without a gradient for good.
"""

from typing import NamedTuple, cast

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import elu

from ..ops.adam import Adam
from ..ops.backend import HOST
from ..ops.features import Features
from ..settings.sampler import LearnedSettings
from .base import BaseSampler, Batch, SamplerInput
from .block import Block, Operator
from .layerwise import draw_repeatedly, keep_sources, source_squares
from .observed import ObservedBlock


class Settings(LearnedSettings):
    layer_size: PositiveInt = Field(default=2048, description="t, the draws for a layer.")
    policy_rate: PositiveFloat = Field(default=0.01, description="Adam's step size for a and b.")


class Draw(NamedTuple):
    """For each candidate: its node, c², q with its gradient, and its correction or 0."""

    nodes: np.ndarray
    squares: np.ndarray
    q: Tensor
    corrections: np.ndarray


class Sampler(BaseSampler):
    def __init__(self, settings: Settings, sampler_input: SamplerInput) -> None:
        super().__init__(settings, sampler_input)
        self._features = Features(sampler_input.features, unit=True, device=HOST)
        self.policy = torch.zeros(sampler_input.features.shape[1], 2, requires_grad=True)
        self._optimiser = Adam([([self.policy], 0.0)], settings.policy_rate)

    def hop(self, nodes: np.ndarray, distance: int, key: np.uint64) -> Block:
        whole = self.expander.whole(nodes)
        squares = source_squares(whole, Operator("symmetric", loops=True))
        a, b = (self._features.rows(whole.nodes) @ self.policy).double().unbind(1)
        q = torch.from_numpy(squares).sqrt() * (elu(a + b[: len(nodes)].mean()) + 1) * (elu(a) + 1)
        q = q / q.sum()

        size = self.settings.layer_size
        chances = q.detach().numpy()
        times = np.bincount(draw_repeatedly(np.cumsum(chances), size, key), minlength=len(q))
        corrections = np.divide(times, size * chances, out=np.zeros(len(q)), where=times > 0)
        block = keep_sources(self.expander, whole, corrections)
        return ObservedBlock.of(block, Draw(whole.nodes.numpy(), squares, q, corrections))

    def state(self) -> dict[str, Tensor]:
        return {"policy": self.policy.detach()} | self._optimiser.state()

    def learn(self, batch: Batch) -> None:
        block = cast(ObservedBlock, batch.blocks[-1])
        draw: Draw = block.draw
        drawn = np.flatnonzero(draw.corrections)
        _, rows, places = np.intersect1d(
            block.nodes.numpy(), draw.nodes[drawn], return_indices=True
        )
        drawn = drawn[places]
        # The corrections turn the sum over the draws into an estimate of the sum over all.
        terms = torch.from_numpy((draw.squares * draw.corrections)[drawn])
        variance = (terms * block.messages_on_host()[rows].square().sum(1) / draw.q[drawn]).sum()
        if 0 < variance < torch.inf:
            self._optimiser.zero_grad()
            variance.log().backward()
            self._optimiser.step()
