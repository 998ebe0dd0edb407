"""Telling the lock that a killed Snakemake left behind from that of a live one."""

import fcntl
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO


@cache  # which keeps the file open
def clear_stale_locks(folder: Path) -> IO[bytes]:
    """Remove Snakemake's locks in `folder`, unless another run is alive there.

    Each run holds a shared lock on one file, which the system releases however the run ends. So a
    run that can lock that file exclusively is the only one.
    """
    folder.mkdir(exist_ok=True)
    alive = (folder / "graphmill.alive").open("a+b")
    # On a file system without locks, Snakemake's own stay for the user to judge.
    with suppress(OSError):
        fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder / "locks")
    with suppress(OSError):
        fcntl.flock(alive, fcntl.LOCK_SH)
    return alive
