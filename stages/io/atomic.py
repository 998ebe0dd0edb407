"""Files that appear whole or not at all."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import GraphmillError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block ends without an error.

    Of two processes that write one path at the same time, the first fails.
    """
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # A job that was killed has left its own temporary file.
    for leftover in target.parent.glob(f".{glob.escape(target.name)}.*.tmp"):
        leftover.unlink(missing_ok=True)
    temporary = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise GraphmillError(f"Could not write {target}: {cause}.") from error
    finally:
        temporary.unlink(missing_ok=True)
