"""Interrupted work is finished by the next run, with the same results."""

import multiprocessing
import os
import signal
import subprocess
import sysconfig
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch
from support.methods import SAMPLERS
from support.processes import has_ended, wait_for
from support.studies import (
    SMALL,
    command,
    jobs_of,
    plan_of,
    results,
    run_job,
    run_plan,
    write_study,
)
from support.trials import same_run, training_job, trial

from graphmill.storage.runs import read_run
from graphmill.training.checkpoint import Checkpoint

pytestmark = pytest.mark.slow
SHOP = {"from": "generated-shop", "options": {"customers": 60, "products": 40, "aisles": 4}}


class Interruption(Exception):
    pass


def interrupt(job, checkpoint, epochs, monkeypatch):
    save = Checkpoint.save

    def saving(self, state, progress):
        save(self, state, progress)
        if len(progress["epochs"]) == epochs:
            raise Interruption

    with monkeypatch.context() as patch, pytest.raises(Interruption):  # noqa: PT012
        patch.setattr(Checkpoint, "save", saving)
        trial(job, checkpoint=checkpoint).run()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_training_resumes_from_its_checkpoint_bit_for_bit(folder, monkeypatch, caplog, sampler):
    training = {"epochs": 8, "checkpoint_seconds": 0, "learning_rate": 0.3}
    keys = {"fanout": [2]} if sampler in ("gcnbs", "pass") else {}
    model = {"name": "gcn", "normalisation": "batch"}
    job = training_job(models=[model], samplers=[{"name": sampler, **keys}], training=training)
    checkpoint = Checkpoint(Path("part.h5"), {}, torch.device("cpu"))
    interrupt(job, checkpoint, 5, monkeypatch)
    with caplog.at_level("INFO"):
        resumed = trial(job, checkpoint=checkpoint).run()
    assert "goes on after epoch 5" in caplog.text
    assert same_run(resumed, trial(job).run())
    assert sorted(resumed.curves["seconds"]) == list(resumed.curves["seconds"])


def test_the_kept_epoch_and_the_patience_outlive_an_interruption(folder, monkeypatch):
    training = {"epochs": 200, "patience": 6, "checkpoint_seconds": 0, "learning_rate": 0.3}
    job = training_job(models=["mlp"], training=training)
    whole, checkpoint = trial(job).run(), Checkpoint(Path("part.h5"), {}, torch.device("cpu"))
    interrupt(job, checkpoint, whole.metadata.epochs - 1, monkeypatch)
    assert whole.metadata.kept_epoch < whole.metadata.epochs - 1 < 199
    assert same_run(trial(job, checkpoint=checkpoint).run(), whole)


@pytest.mark.parametrize("fault", ["other work", "truncated"])
def test_a_useless_checkpoint_is_ignored(folder, monkeypatch, fault):
    training, path = {"epochs": 4, "checkpoint_seconds": 0}, Path("part.h5")
    other = training_job(models=["mlp"], training=training | {"learning_rate": 0.5})
    interrupt(other, Checkpoint(path, {"code": "a"}, torch.device("cpu")), 2, monkeypatch)
    if fault == "truncated":
        os.truncate(path, 2000)
    provenance, job = (
        {"code": "ab"[fault == "other work"]},
        training_job(models=["mlp"], training=training),
    )
    assert same_run(
        trial(job, checkpoint=Checkpoint(path, provenance, torch.device("cpu"))).run(),
        trial(job).run(),
    )


def in_a_process(script):
    """Run a script in a fork of a server that has imported the libraries. Return its status."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["graphmill.export", "graphmill.report", "graphmill.search"])
    process = context.Process(
        target=exec, args=(f"import os\nos.chdir({str(Path.cwd())!r})\n{script}", {})
    )
    process.start()
    process.join()
    return process.exitcode


# The job is killed just before its first output is renamed into place.
KILLED = """
import importlib, json, signal, numba, torch
from graphmill.study.job import Job
job, replace = Job(**json.loads({job!r})), os.replace
numba.set_num_threads(1), torch.set_num_threads(1)
def dying(old, new):
    if os.path.abspath(new) == os.path.abspath(job.output):
        os.kill(os.getpid(), signal.SIGKILL)
    replace(old, new)
os.replace = dying
importlib.import_module("graphmill." + job.stage).run(job)
"""


def test_a_job_of_any_stage_can_be_killed(folder, monkeypatch):
    experiments = [
        {"datasets": ["small"], "models": ["sgc", "gcn"], "samplers": ["hag", "cluster"]},
        {"datasets": ["shop"], "models": ["mlp"]},
    ]
    search = {"datasets": ["small"], "models": ["mlp"], "trials": 2, "repeats": 0}
    for entry in (*experiments, search):
        entry["training"] = {"epochs": 2}
    keys = {
        "datasets": {"small": SMALL, "shop": SHOP},
        "experiments": experiments,
        "search": search,
    }
    outcomes, stages = [], set()
    for name in ("reference", "killed"):
        (folder / name).mkdir()
        monkeypatch.chdir(folder / name)
        for job in plan_of(write_study(models=[], seeds=1, **keys)).jobs.values():
            if name == "killed" and job.stage not in stages:
                assert in_a_process(KILLED.format(job=job.to_json())) == -signal.SIGKILL
                assert not all(Path(output).exists() for output in job.outputs)
                assert list(Path().rglob("*.tmp"))
                stages.add(job.stage)
            run_job(job)
        assert not [*Path().rglob("*.tmp"), *Path().rglob("*.part*")]
        tables = {path: path.read_bytes() for path in Path("reports").rglob("*.parquet")}
        outcomes.append((tables, [(row["validation"], row["test"]) for row in results()]))
    assert len(stages) == 12  # all but download, which has tests of its own
    assert outcomes[0] == outcomes[1]


def test_snakemake_and_its_jobs_can_be_killed(folder):
    training = {"epochs": 60, "patience": None, "checkpoint_seconds": 0}
    job = training_job(models=["gcn"], training=training, seeds=1)
    reference, part = trial(job).run(), Path(job.output).with_suffix(".part-0.h5")
    for victim in ("job", "snakemake"):
        before = part.exists() and part.stat().st_mtime_ns
        arguments = [Path(sysconfig.get_path("scripts"), "graphmill"), "run", "study.yaml", "train"]
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as snakemake:
            wait_for(lambda before=before: part.exists() and part.stat().st_mtime_ns != before)
            (worker,) = (
                process
                for process in psutil.Process(snakemake.pid).children(recursive=True)
                if any("logs/train/" in file.path for file in process.open_files())
            )
            if victim == "job":
                worker.kill()
                assert snakemake.wait() == 1
                continue
            worker.suspend()
            refusal = command("graphmill", "run", "study.yaml", "train", succeeds=False)
            snakemake.kill()
        with suppress(psutil.NoSuchProcess):
            worker.resume()
        assert "cannot be locked" in refusal
    wait_for(lambda: has_ended(worker.pid))
    assert list(Path(".snakemake/locks").iterdir())
    assert "goes on after epoch" in command("graphmill", "run", "study.yaml", "train")
    assert same_run(read_run(job.output).seeds[0], reference)


def test_ctrl_c_ends_a_run_without_a_report_of_its_failure(folder):
    training = {"epochs": 100_000, "patience": None, "checkpoint_seconds": 0}
    job = training_job(models=["gcn"], training=training, seeds=1)
    arguments = [Path(sysconfig.get_path("scripts"), "graphmill"), "run", "study.yaml"]
    # A background test run ignores SIGINT, and its children would inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(arguments, process_group=0, preexec_fn=heed) as snakemake:
        wait_for(Path(job.output).with_suffix(".part-0.h5").exists)
        os.killpg(snakemake.pid, signal.SIGINT)
    assert snakemake.returncode != 0
    assert not list(Path().glob("reports/**/*.html"))


FULL_DISK = """
import importlib, json, resource, signal
from graphmill.errors import GraphmillError
from graphmill.study.job import Job
job = Job(**json.loads({job!r}))
stage = importlib.import_module("graphmill." + job.stage)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
try:
    stage.run(job)
except GraphmillError as error:
    raise SystemExit(3 if "Could not write" in str(error) and "too large" in str(error) else 4)
"""


@pytest.mark.parametrize("stage", ["ingest", "train", "export", "report"])
def test_a_full_disk_leaves_the_old_files_as_they_were(folder, stage):
    (job,) = jobs_of(run_plan(plan_of(write_study(models=["mlp"], seeds=1))), stage)
    before = {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}
    largest = max(len(before[Path(output)]) for output in job.outputs)
    for size in (100, largest - 50):
        assert in_a_process(FULL_DISK.format(job=job.to_json(), size=size)) == 3
        assert {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()} == before
