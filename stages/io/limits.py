"""The sizes past which a graph is refused."""

from functools import cache
from pathlib import Path

import psutil

from ..errors import GraphmillError

MAX_NODES = 2**31 - 1
MAX_FEATURES = 2**24
MAX_CLASSES = 1000
# By controller, which has no name in the second version of control groups.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


@cache
def memory_allowed() -> int:
    """The machine's bytes, or fewer where a container or a cluster's job has a control group."""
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
    """Refuse work of `size` bytes at once, where it could only end with the process killed."""
    if size > (memory := memory_allowed()):
        raise GraphmillError(
            f"{work} needs about {size / 1e9:,.1f} GB of memory, and this job may use "
            f"{memory / 1e9:,.1f} GB. {remedy}"
        )
