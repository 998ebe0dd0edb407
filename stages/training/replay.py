"""Replaying full-batch forward and backward passes as CUDA graphs, to save kernel launches."""

import logging
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from ..nn.network import Network, TaskLoss
from .loader import Step

log = logging.getLogger(__name__)


class Replay:
    """A substitute for `network.loss` that captures the passes once a step repeats the last one.

    The task's loss and the optimiser are not captured, so a task may sample new examples each step.
    """

    def __init__(self, network: Network) -> None:
        self._network = network
        self._last: Step | None = None
        self._passes: Callable[[], Tensor] | None = None

    def loss(self, step: Step, task_loss: TaskLoss) -> Tensor:
        last = self._last
        self._last = step
        if not (last and last.batch is step.batch and last.x is step.x):
            self._passes = None
        elif self._passes is None and type(self._network).loss is Network.loss:
            self._passes = _capture(_Passes(self._network, step))
        if self._passes is None:
            return self._network.loss(step.blocks, step.x, task_loss)
        return task_loss(self._passes())


class _Passes(nn.Module):
    def __init__(self, network: Network, step: Step) -> None:
        super().__init__()
        self.network = network
        self._step = step

    def forward(self) -> Tensor:
        return self.network(self._step.blocks, self._step.x)


def _capture(passes: _Passes) -> Callable[[], Tensor]:
    if not _can_capture(passes):
        log.warning("this model's steps synchronise with the CPU, so `replay` is left out")
        return passes
    return cast(_Passes, torch.cuda.make_graphed_callables(passes, (), allow_unused_input=True))


def _can_capture(passes: _Passes) -> bool:
    """Check that the passes neither synchronise with the CPU nor use its random generator.

    A CUDA graph cannot synchronise, and would repeat the same random numbers in every step.
    """
    before = torch.get_rng_state()
    torch.cuda.set_sync_debug_mode("error")
    try:
        passes().sum().backward()
    except RuntimeError:
        return False
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return torch.equal(before, torch.get_rng_state())
