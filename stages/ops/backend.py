"""The border between torch and the kernels, and which of them compute."""

import numpy as np
import torch
from torch import Tensor

# A job's `training.accelerate`. It holds for the whole process, as the number of threads does,
# because on a GPU torch runs the backward pass in a thread of its own.
accelerations: frozenset[str] = frozenset()


def on_numba(x: Tensor) -> bool:
    """Whether numba computes on `x`. On any other device, Triton or torch's own operators do."""
    return x.is_cpu


def on_triton(x: Tensor) -> bool:
    return "triton" in accelerations and not on_numba(x)


def in_bf16() -> bool:
    """Whether the operands of products are rounded to 16 bits."""
    return "bf16" in accelerations


def room(device: torch.device) -> int:
    """The bytes that one more resident copy may take on a device other than the host."""
    return torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else 0


def uploaded(rows: np.ndarray, device: torch.device) -> Tensor:
    """From pinned memory, so that the copy runs beside the host's next work."""
    tensor = torch.from_numpy(rows)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def array(x: Tensor) -> np.ndarray:
    """The memory of a CPU tensor, as the kernels want it: contiguous float32."""
    if x.dtype != torch.float32:
        raise TypeError(f"The kernels take float32, not {x.dtype}.")
    return x.detach().contiguous().numpy()


def draw_key() -> np.uint64:
    """A key from torch's generator, so that `torch.manual_seed` governs the kernels too."""
    return np.uint64(int(torch.randint(2**62, ())))
