"""One worker of a job: `python -m graphmill.runner.worker_main JOB RECORDS THREADS PARENT`."""

import json
import logging
import sys
from pathlib import Path

from ..study.job import Job
from .launch import exit_with, run_logged


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps({"level": record.levelno, "message": super().format(record)})


def main() -> int:
    job_file, records_file, threads, parent = sys.argv[1:]
    exit_with(int(parent))
    handler = logging.FileHandler(records_file, encoding="utf-8")
    handler.setLevel(logging.INFO)
    handler.setFormatter(JsonFormatter())
    logging.getLogger("graphmill").addHandler(handler)
    job = Job(**json.loads(Path(job_file).read_bytes()))
    return 0 if run_logged(job, int(threads)) else 1


if __name__ == "__main__":
    sys.exit(main())
