"""Rebuilding a trained module without touching state that all threads share."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

Module = TypeVar("Module", bound=torch.nn.Module | None)

RANDOM_FUNCTIONS = {"rand", "randn", "uniform_", "normal_", "kaiming_uniform_"}


class _PrivateGenerator(TorchFunctionMode):
    """Makes this thread's initialisers draw from a generator of their own.

    `fork_rng` would instead rewind the global generator, while another thread may be using it.
    """

    def __init__(self) -> None:
        self._generator = torch.Generator()

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        is_random = getattr(func, "__name__", "") in RANDOM_FUNCTIONS
        return func(*args, **(kwargs or {}) | ({"generator": self._generator} if is_random else {}))


def restore(build: Callable[[], Module], weights: Mapping[str, np.ndarray]) -> Module:
    """Build a module and load its weights, in float32 whatever torch's default dtype is."""
    with _PrivateGenerator():
        module = build()
    if module is not None:
        load_weights(module.float(), weights)
    return module


def load_weights(module: torch.nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
