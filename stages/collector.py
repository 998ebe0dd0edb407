"""Pausing the garbage collector while large libraries are imported."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause collection, which would scan torch's million objects several times as they load."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # Objects that the caller has frozen must stay so.
            # This moves the new objects to the oldest generation without scanning them.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
