"""Adam by torch's fused kernel. `torch.optim.Adam` imports the compiler, which takes seconds."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam


class _Moments(NamedTuple):
    """The running means of a parameter's gradient and of its square, and the steps taken."""

    mean: Tensor
    square: Tensor
    steps: Tensor


class Adam:
    """Adam (Kingma and Ba 2015). Each of `groups` is a list of parameters and their L2 penalty."""

    def __init__(self, groups: Sequence[tuple[Sequence[Tensor], float]], rate: float) -> None:
        self.groups = groups
        self._rate = rate
        self._moments = {
            p: _Moments(torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(()))
            for parameters, _ in groups
            for p in parameters
        }

    def state(self) -> dict[str, Tensor]:
        """The optimiser's tensors, not copied, for a checkpoint to save and to overwrite."""
        tensors = (tensor for moments in self._moments.values() for tensor in moments)
        return {f"adam/{number}": tensor for number, tensor in enumerate(tensors)}

    def zero_grad(self) -> None:
        for parameter in self._moments:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for parameters, decay in self.groups:
            rows = [(p, p.grad, *self._moments[p]) for p in parameters if p.grad is not None]
            if not rows:
                continue
            values, gradients, means, squares, steps = map(list, zip(*rows, strict=True))
            adam(
                values,
                gradients,
                exp_avgs=means,
                exp_avg_sqs=squares,
                max_exp_avg_sqs=[],
                state_steps=steps,
                fused=True,
                lr=self._rate,
                weight_decay=decay,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
