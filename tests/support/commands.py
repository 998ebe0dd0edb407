"""The public commands, as a user gives them."""

import contextlib
import io
import logging
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from graphmill.api.cli import main

# These commands start or configure processes, so they run in a subprocess. Others run here.
IN_A_PROCESS = ("run", "report")


def graphmill(*arguments, succeeds=True):
    """Run a command and return its output, which must not hold a traceback."""
    words = list(map(str, arguments))
    run = _in_a_process if words[0] in IN_A_PROCESS else in_this_process
    failed, output = run(words)
    assert failed != succeeds, output
    assert "Traceback" not in output, output
    return output


def _in_a_process(words):
    program = Path(sysconfig.get_path("scripts"), "graphmill")
    process = subprocess.run(
        [program, *words], env=os.environ, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    return bool(process.returncode), process.stdout.decode()


def in_this_process(words):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    handler = logging.StreamHandler(stream)
    logger = logging.getLogger("graphmill")
    logger.addHandler(handler)
    original, sys.argv = sys.argv, ["graphmill", *words]
    status = None
    try:
        with contextlib.redirect_stdout(stream), contextlib.redirect_stderr(stream):
            main()
    except SystemExit as stop:
        status = stop.code
    finally:
        sys.argv = original
        logger.removeHandler(handler)
    message = status if isinstance(status, str) else ""
    return bool(status), stream.buffer.getvalue().decode() + message
