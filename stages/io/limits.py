"""Limits on the size of a graph and on memory."""

from functools import cache
from pathlib import Path

import psutil

from ..errors import GraphmillError

MAX_NODES = 2**31 - 1
MAX_FEATURES = 2**24
MAX_CLASSES = 1000
# The file with a cgroup's memory limit, by controller. In cgroup v2, the controller has no name.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


@cache
def memory_limit() -> int:
    """Return the memory limit in bytes: the machine's, or that of a container's or job's cgroup."""
    limits = [psutil.virtual_memory().total]
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, membership_path = line.split(":", 2)
        for group in (Path(membership_path), *Path(membership_path).parents):
            file = Path(f"/sys/fs/cgroup/{controller}{group}", LIMIT_FILES.get(controller, ""))
            if file.is_file() and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit))
    return min(limits)


def require_memory(size: int, work: str, remedy: str) -> None:
    """Refuse `work` that needs `size` bytes if that exceeds the limit, before the OS kills it."""
    if size > (memory := memory_limit()):
        raise GraphmillError(
            f"{work} needs about {size / 1e9:,.1f} GB of memory, and this job may use "
            f"{memory / 1e9:,.1f} GB. {remedy}"
        )
