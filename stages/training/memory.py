"""Measuring the peak memory of a block of code."""

import ctypes
import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import torch

POLL_SECONDS = 0.005


@dataclass
class Peak:
    host_mb: float = 0.0
    gpu_mb: float = 0.0


@contextmanager
def peak_memory(device: torch.device) -> Iterator[Peak]:
    """Track the peak resident memory above that on entry. The result is final on exit."""
    gc.collect()
    # glibc keeps freed memory, and reusing it would not show as growth.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    process = psutil.Process()
    peak = Peak()
    done = threading.Event()
    baseline = process.memory_info().rss

    def measure() -> None:
        peak.host_mb = max(peak.host_mb, (process.memory_info().rss - baseline) / 1e6)

    def poll() -> None:
        while not done.wait(POLL_SECONDS):
            measure()

    watcher = threading.Thread(target=poll)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()
    measure()
    if device.type == "cuda":
        peak.gpu_mb = torch.cuda.max_memory_allocated(device) / 1e6
