"""Running Graphmill's command under a clock and a gauge of memory."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measured(folder: Path, *arguments: str) -> dict[str, float]:
    """The seconds and the gigabytes of a command. Pages that processes share count once."""
    started = time.perf_counter()
    peak = 0
    with (folder / "log.txt").open("a") as log:
        command = [sys.executable, "-m", "graphmill", *arguments]
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": time.perf_counter() - started, "gigabytes": peak / 1e9}
