"""The sizes past which a graph is refused."""

import psutil

from graphmill.errors import GraphmillError

MAX_NODES = 2**31 - 1
MAX_FEATURES = 2**24
MAX_CLASSES = 1000


def require_memory(size: int, work: str, remedy: str) -> None:
    """Refuse work of `size` bytes at once, where it could only end with the process killed."""
    if size > (memory := psutil.virtual_memory().total):
        raise GraphmillError(
            f"{work} needs about {size / 1e9:,.0f} GB of memory, and this machine has "
            f"{memory / 1e9:,.0f} GB. {remedy}"
        )
