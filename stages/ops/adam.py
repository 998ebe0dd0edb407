"""Adam by torch's fused kernel. Its own class would import the compiler, which takes seconds."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """Each of `groups` is some parameters and their L2 penalty (Kingma and Ba 2015)."""

    def __init__(self, groups: Sequence[tuple[Sequence[Tensor], float]], rate: float) -> None:
        self.groups, self._rate = groups, rate
        self._states = {
            p: (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(()))
            for parameters, _ in groups
            for p in parameters
        }

    def state(self) -> dict[str, Tensor]:
        """The very tensors that `step` changes, besides the parameters."""
        own = (tensor for state in self._states.values() for tensor in state)
        return {f"adam/{number}": tensor for number, tensor in enumerate(own)}

    def zero_grad(self) -> None:
        for parameter in self._states:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for parameters, decay in self.groups:
            rows = [(p, p.grad, *self._states[p]) for p in parameters if p.grad is not None]
            if not rows:
                continue
            values, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
            adam(
                values, gradients, means, squares, [], steps, fused=True, lr=self._rate,
                weight_decay=decay, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=False, maximize=False,
            )  # fmt: skip
