"""The process that a job runs in."""

import pytest
from support.studies import command

STAGE = """
import numpy as np
import torch

from graphmill.ops.csr import CSR
from graphmill.ops.sparse import SparseMatrix

N = 200_000  # enough for torch to share among its threads


def run(job):
    tiny = torch.full((N, 1), 1e-30)
    diagonal = CSR.from_numpy(np.arange(N + 1), np.arange(N, dtype=np.int32), N)
    for product in (tiny * 1e-10, SparseMatrix(diagonal, torch.full((N,), 1e-10)) @ tiny):
        print(int(product.view(torch.int32).count_nonzero()))
"""
LAUNCH = """
import graphmill
from graphmill.study.job import Job
from graphmill.study.job_settings import JobSettings
from graphmill.runner.launch import launch

graphmill.__path__.insert(0, ".")
launch(Job("train", {}, ["none"], JobSettings()), 2, None)
"""


@pytest.mark.slow
def test_no_thread_of_a_job_computes_with_subnormal_numbers(folder):
    (folder / "train.py").write_text(STAGE)
    assert command("python", "-c", LAUNCH).split() == ["0", "0"]


@pytest.mark.slow
def test_the_run_command_passes_on_the_users_config(folder):
    output = command("graphmill", "run", "demo", "-n", "--config", "seed_offset=-1", succeeds=False)
    assert "seed_offset must be a non-negative integer" in output
