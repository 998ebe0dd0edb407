"""Thinning Snakemake's lines on the terminal down to the progress of the whole."""

import logging
import re
import time

from snakemake_interface_logger_plugins.common import LogEvent

LINES = 20
LONGEST_SILENCE = 120
SCHEDULING = re.compile(r"Select jobs to execute|Execute \d+ jobs")


class ProgressFilter(logging.Filter):
    """Lets Snakemake's count of steps through at each twentieth of them, or after a silence."""

    def __init__(self) -> None:
        super().__init__()
        self._part = 0
        self._last_shown = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        event = vars(record).get("event")
        if event != LogEvent.PROGRESS:
            return event != LogEvent.JOB_FINISHED and not SCHEDULING.match(record.getMessage())
        part = LINES * vars(record)["done"] // vars(record)["total"]
        now = time.monotonic()
        if part <= self._part and now - self._last_shown <= LONGEST_SILENCE:
            return False
        self._part = part
        self._last_shown = now
        return True
