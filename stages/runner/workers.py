"""Starting a job's workers on this machine, through torchrun."""

import logging
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from graphmill.errors import GraphmillError
from graphmill.study.job import Job

# How a worker's own lines begin. The others are torchrun's.
SAID = re.compile(r"\[train [^]]*\] (Error: )?")

log = logging.getLogger(__name__)


def run_in_workers(job: Job, workers: int, on_gpus: bool) -> None:
    """They share the job's threads. torchrun ends them all as soon as one fails."""
    if on_gpus and workers > (gpus := torch.cuda.device_count()):
        raise GraphmillError(f"{workers} workers need a GPU each, and this job sees {gpus}.")
    local = ("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    torchrun = ("-m", "torch.distributed.run", f"--nproc-per-node={workers}", *local)
    own = ("--threads", max(1, torch.get_num_threads() // workers), "--parent", os.getpid())
    variables = {"GLOO_SOCKET_IFNAME": "lo"} | os.environ | {"PYTHONSAFEPATH": "1"}
    cause = "A worker died. The job's log has torchrun's account."
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "job.json")).write_text(job.to_json(), encoding="utf-8")
        command = map(str, (sys.executable, *torchrun, "-m", "graphmill", "stage", file, *own))
        with subprocess.Popen(
            list(command), env=variables, stderr=subprocess.PIPE, text=True
        ) as run:
            for line in map(str.rstrip, run.stderr or ()):
                if (said := SAID.match(line)) and said[1]:
                    cause = line[said.end() :]
                elif said:
                    log.info("%s", line[said.end() :])
                else:
                    log.debug("%s", line)
    if run.returncode:
        raise GraphmillError(cause)
