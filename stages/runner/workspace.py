"""Locks on a working folder and on the process, and temporary folders that are always removed."""

import fcntl
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from ..errors import GraphmillError
from ..logs import get_logger
from ..study import paths

TEMPORARY_PREFIX = "graphmill-"
# The process that uses a temporary folder holds a lock on this file in it.
OWNER_LOCK = ".lock"
# This file is created once that lock is held, so a folder that is just being set up is left alone.
TEMPORARY_MARKER = ".graphmill-temporary"

log = get_logger(__name__)

_process_lock = threading.RLock()


@contextmanager
def workspace(folder: str | Path | None) -> Iterator[Path]:
    """Yield the absolute path of a folder for data/ and reports/ that no other run is using.

    Waits for other processes that use `folder`, and for other threads that hold `process_lock`.
    Without a `folder` a temporary one is used, and its path is removed from error messages.
    """
    if folder:
        remove_abandoned_folders()
        with _folder_lock(Path(folder).resolve()), process_lock():
            yield Path(folder).resolve()
        return
    with process_lock(), temporary_folder() as temporary:
        try:
            yield temporary
        except GraphmillError as error:
            error.args = (str(error).replace(f"{temporary}{os.sep}", ""),)
            raise


def process_lock() -> AbstractContextManager[bool]:
    """Return the re-entrant lock that lets one thread at a time run jobs.

    Jobs use state that all threads share: torch's random generator and defaults, the thread pools
    and the environment.
    """
    return _process_lock


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a private folder. If this process is killed, the next run removes it."""
    remove_abandoned_folders()
    with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        with FileLock(folder / OWNER_LOCK):
            (folder / TEMPORARY_MARKER).touch()
            yield folder


def remove_abandoned_folders() -> None:
    """Remove this user's temporary folders whose process has ended, and so released its lock."""
    for folder in Path(tempfile.gettempdir()).glob(f"{TEMPORARY_PREFIX}*"):
        # `Timeout` is an `OSError` too, and means that the folder's process is alive.
        with suppress(OSError):
            is_ours = folder.lstat().st_uid == os.getuid()
            if is_ours and not folder.is_symlink() and (folder / TEMPORARY_MARKER).exists():
                with FileLock(folder / OWNER_LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)


@contextmanager
def _folder_lock(folder: Path) -> Iterator[None]:
    path = folder / paths.LOCK
    lock = FileLock(path)
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(lock.acquire(timeout=0))
        except Timeout:
            log.warning("%s is in use by another run. Waiting for it to finish.", folder)
            stack.enter_context(lock)
        except OSError as error:
            raise GraphmillError(f"Cannot use the folder {folder}: {error.strerror}.") from error
        yield


@cache  # The cache keeps the file open.
def wait_for_fit(path: Path) -> IO[bytes]:
    """Take a shared lock on the file that `fit` locks exclusively while it uses the folder."""
    path.parent.mkdir(exist_ok=True)
    file = path.open("a+b")
    with suppress(OSError):  # a file system without locks
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            print("The folder is in use by another run. Waiting for it to finish.", file=sys.stderr)
            fcntl.flock(file, fcntl.LOCK_SH)
    return file


@cache  # The cache keeps the file open.
def clear_stale_locks(folder: Path) -> IO[bytes]:
    """Remove Snakemake's locks in `folder`, unless another run is alive there.

    A killed run leaves them behind. Each run holds a shared lock on one file, which the system
    releases however the run ends. So a run that can lock that file exclusively is the only one.
    """
    folder.mkdir(exist_ok=True)
    lock_file = (folder / "graphmill.alive").open("a+b")
    # On a file system without locks, a run may be alive, so Snakemake's locks stay.
    with suppress(OSError):
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder / "locks")
    with suppress(OSError):
        fcntl.flock(lock_file, fcntl.LOCK_SH)
    return lock_file


def _reset_process_lock() -> None:
    """Give a forked child a free lock, since a thread that holds the parent's is not copied."""
    global _process_lock
    _process_lock = threading.RLock()


os.register_at_fork(after_in_child=_reset_process_lock)
