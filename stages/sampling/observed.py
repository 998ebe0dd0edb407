"""Blocks that record their messages and gradients, for samplers that learn a policy."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .block import Block, Operator


class Observation(NamedTuple):
    """One aggregation: its operator, the sources' messages and the destinations' aggregates."""

    operator: Operator
    messages: Tensor
    aggregates: Tensor


@dataclass(frozen=True, eq=False)
class ObservedBlock(Block):
    """A block that records its aggregations. Its copies on other devices share the record.

    `draw` holds whatever the sampler needs from the sampling step to update its policy. Policies
    stay on the CPU, so messages and gradients are copied there.
    """

    draw: Any = None
    observations: list[Observation] = field(default_factory=list)

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        return self._observe(operator, x, super().aggregate(operator, x))

    def maximum(self, x: Tensor) -> Tensor:
        return self._observe(Operator("mean"), x, super().maximum(x))

    def attend(self, z: Tensor, a: Tensor, b: Tensor, dropout: float = 0.0) -> Tensor:
        return self._observe(Operator("mean", loops=True), z, super().attend(z, a, b, dropout))

    def _observe(self, operator: Operator, messages: Tensor, aggregates: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            aggregates.requires_grad_().retain_grad()
            self.observations.append(Observation(operator, messages, aggregates))
        return aggregates

    @property
    def operator(self) -> Operator:
        """The operator that the layer applied. Max and attention are approximated by a mean."""
        return self.observations[-1].operator

    def messages_on_host(self) -> Tensor:
        """Return the sources' messages, (n_src, width)."""
        return self.observations[-1].messages.detach().flatten(1).cpu()

    def gradients_on_host(self) -> Tensor:
        """Return the gradient of the loss with respect to the aggregates, (n_dst, width)."""
        aggregates = self.observations[-1].aggregates
        gradient = torch.zeros_like(aggregates) if aggregates.grad is None else aggregates.grad
        return gradient.flatten(1).cpu()
