"""Loading what a process keeps to its end, such as torch and the plan."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def kept_for_good() -> Iterator[None]:
    """Hide all objects that exist after the block from the garbage collector.

    It would search torch's million objects many times while they load, and again at exit. In a
    fork it would also write to each, and so copy every page.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
