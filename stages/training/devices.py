"""Where a job computes. Jobs that run side by side take different GPUs, while there are enough."""

import fcntl
import os
import platform
import tempfile
from collections.abc import Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import IO

import psutil
import torch
from llvmlite.binding import get_host_cpu_name

from graphmill.errors import GraphmillError


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise GraphmillError(
            f"The study asks for `device: cuda`, but torch {torch.__version__} finds no GPU. "
            "Use `device: auto` or `device: cpu`."
        )
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", _own_gpu()[0])


@cache
def _own_gpu() -> tuple[int, IO[bytes]]:
    """The cache keeps the lock until the process ends."""
    # By identity, because jobs may be shown different GPUs under one number.
    gpus = [torch.cuda.get_device_properties(n).uuid for n in range(torch.cuda.device_count())]
    number, lock = take_seat([f"graphmill-{os.getuid()}-{gpu}" for gpu in gpus])
    torch.cuda.set_device(number)
    return number, lock


def take_seat(names: Sequence[str]) -> tuple[int, IO[bytes]]:
    """One of the least used, and a file that holds it until it is closed or the process dies."""
    for attempt in count():
        seat, number = divmod(attempt, len(names))
        lock = Path(tempfile.gettempdir(), f"{names[number]}-{seat}.lock").open("ab")  # noqa: SIM115
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            lock.close()
    return number, lock


def hardware(device: torch.device) -> str:
    """The machine, in words for a report."""
    words = [
        f"{platform.system()} on {platform.machine()} ({get_host_cpu_name()})",
        f"{psutil.cpu_count()} cores",
        f"{psutil.virtual_memory().total / 1e9:.0f} GB",
    ]
    if device.type == "cuda":
        words.append(torch.cuda.get_device_name(device))
    return ", ".join(words)
