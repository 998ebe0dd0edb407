"""Blocks that remember what passed through them, for samplers that learn from the step."""

from dataclasses import dataclass, field, fields
from typing import Any, Self

import torch
from torch import Tensor

from graphmill.sampling.block import Block, Operator


@dataclass(frozen=True, eq=False)
class ObservedBlock(Block):
    """`note` is whatever the sampler wants back when it learns."""

    note: Any = None
    _seen: list[tuple[Operator, Tensor, Tensor]] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, block: Block, note: Any = None) -> Self:
        return cls(**{f.name: getattr(block, f.name) for f in fields(Block) if f.init}, note=note)

    def aggregate(self, operator: Operator, x: Tensor) -> Tensor:
        return self._keep(operator, x, super().aggregate(operator, x))

    def maximum(self, x: Tensor) -> Tensor:
        return self._keep(Operator("mean"), x, super().maximum(x))

    def attend(self, z: Tensor, a: Tensor, b: Tensor, dropout: float = 0.0) -> Tensor:
        return self._keep(Operator("mean", loops=True), z, super().attend(z, a, b, dropout))

    def _keep(self, operator: Operator, x: Tensor, y: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            y.requires_grad_().retain_grad()
            self._seen.append((operator, x, y))
        return y

    @property
    def operator(self) -> Operator:
        """The one that the layer applied. A mean stands in for max and attention."""
        return self._seen[-1][0]

    @property
    def messages(self) -> Tensor:
        """(s, width) on the CPU: what the sources sent."""
        return self._seen[-1][1].detach().flatten(1).cpu()

    @property
    def gradients(self) -> Tensor:
        """(d, width) on the CPU: the gradient of the loss in what the destinations received."""
        received = self._seen[-1][2]
        return (
            (torch.zeros_like(received) if received.grad is None else received.grad)
            .flatten(1)
            .cpu()
        )
