"""The context of a call to a `Predictor`. All that it sets is local to the calling thread."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from ..ops.cpu.threads import request_threads


@contextmanager
def call_context(device: torch.device) -> Iterator[None]:
    """Suspend the caller's torch modes, and let kernels run beside those of other threads."""
    with ExitStack() as stack:
        stack.enter_context(request_threads(torch.get_num_threads()))
        if torch.is_inference_mode_enabled() or not torch.is_grad_enabled():
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
        for device_type in {"cpu", device.type}:
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        yield
