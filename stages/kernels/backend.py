"""The border between torch and the numba kernels."""

import numpy as np
import torch
from torch import Tensor


def on_numba(x: Tensor) -> bool:
    """Whether numba computes on `x`. On any other device, torch's own operators do."""
    return x.is_cpu


def array(x: Tensor) -> np.ndarray:
    """The memory of a CPU tensor, as the kernels want it: contiguous float32."""
    if x.dtype != torch.float32:
        raise TypeError(f"The kernels take float32, not {x.dtype}.")
    return x.detach().contiguous().numpy()


def draw_key() -> np.uint64:
    """A key from torch's generator, so that `torch.manual_seed` governs the kernels too."""
    return np.uint64(int(torch.randint(2**62, ())))
