"""Blocks that remember what passed through them, for samplers that learn from the step."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from .block import Block, Operator


class Observation(NamedTuple):
    """One aggregation: its operator, what the sources sent and what the destinations received."""

    operator: Operator
    sent: Tensor
    received: Tensor


@dataclass(frozen=True, eq=False)
class ObservedBlock(Block):
    """A block that records its aggregations. Its copies on other devices share the record.

    `draw` is whatever the sampler needs to know about the draw when it learns. The learned
    samplers keep their policies on the host, so they copy messages and gradients there.
    """

    draw: Any = None
    observations: list[Observation] = field(default_factory=list)

    @classmethod
    def of(cls, block: Block, draw: Any = None) -> Self:
        return cls(**{f.name: getattr(block, f.name) for f in fields(Block) if f.init}, draw=draw)

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        return self._observe(operator, x, super().aggregate(operator, x))

    def maximum(self, x: Tensor) -> Tensor:
        return self._observe(Operator("mean"), x, super().maximum(x))

    def attend(self, z: Tensor, a: Tensor, b: Tensor, dropout: float = 0.0) -> Tensor:
        return self._observe(Operator("mean", loops=True), z, super().attend(z, a, b, dropout))

    def _observe(self, operator: Operator, sent: Tensor, received: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            received.requires_grad_().retain_grad()
            self.observations.append(Observation(operator, sent, received))
        return received

    @property
    def operator(self) -> Operator:
        """The operator that the layer applied. A mean stands in for max and attention."""
        return self.observations[-1].operator

    def messages_on_host(self) -> Tensor:
        """(s, width): what the sources sent."""
        return self.observations[-1].sent.detach().flatten(1).cpu()

    def gradients_on_host(self) -> Tensor:
        """(d, width): the gradient of the loss in what the destinations received."""
        received = self.observations[-1].received
        gradient = torch.zeros_like(received) if received.grad is None else received.grad
        return gradient.flatten(1).cpu()
