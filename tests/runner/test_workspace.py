"""Runs that share a folder or a process: with the user's files, and with other runs."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.commands import graphmill as command
from support.processes import wait_for
from support.studies import SMALL, write_study
from support.tables import shop

import graphmill

pytestmark = pytest.mark.slow
MINE = "name,value\nthe user's own,1\n"
OUTPUTS = [
    "data/studies/fit.json",
    "data/exports/fit/small.json",
    "reports/fit/index.html",
    "reports/fit/results.csv",
    "reports/fit/leaderboard.md",
    "reports/fit/leaderboard.tex",
    "reports/fit/small/model.h5",
    "reports/fit/small/predictions.csv",
    "reports/fit/small/recommendations.parquet",
]
HOLD = """
import signal, sys
from graphmill.runner.workspace import workspace
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would leave it ignored
with workspace(sys.argv[1]) as folder:
    print(folder, flush=True)
    sys.stdin.read()
"""


def fit(model="mlp", dataset=SMALL, **arguments):
    experiment = {"datasets": ["small"], "models": [model], "training": {"epochs": 10}}
    study = {"seeds": 1, "datasets": {"small": dataset}, "experiments": [experiment]}
    return graphmill.fit(study=study, progress=False, **arguments)


def write_user_file(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(MINE)
    return Path(path)


@contextmanager
def other_run(folder=""):
    """Yield a process that is inside `fit`'s workspace, and the folder that it uses."""
    arguments = [sys.executable, "-c", HOLD, folder]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield process, Path(process.stdout.readline().decode().strip())


def test_the_users_index_page_is_kept(folder, caplog):
    page = write_user_file("reports/index.html")
    fit(folder=".")
    assert page.read_text() == MINE
    assert "index.html was not written by Graphmill" in caplog.text
    assert Path("reports/fit/index.html").is_file()


@pytest.mark.parametrize("path", OUTPUTS)
def test_fit_refuses_to_replace_a_file_of_the_user(folder, path):
    user_path = write_user_file(path)
    with pytest.raises(graphmill.GraphmillError, match=f"did not write: .*{path}"):
        fit(folder=".")
    assert user_path.read_text() == MINE
    assert not Path("data/artifacts").exists()


def test_the_command_refuses_before_snakemake_deletes_the_file(folder):
    user_path = write_user_file("reports/study/results.csv")
    printed = command("run", write_study(models=["mlp"]), succeeds=False)
    assert "did not write: reports/study/results.csv" in printed
    assert user_path.read_text() == MINE


def test_graphmills_own_files_are_replaced_even_without_the_data_folder(folder):
    fit("mlp", folder=".")
    fit("sgc", folder=".")
    assert "sgc" in Path("reports/fit/leaderboard.md").read_text()
    shutil.rmtree("data")
    ledger = Path("reports/index.html").stat().st_mtime_ns
    fit("gcn", folder=".")
    assert "gcn" in Path("reports/fit/leaderboard.md").read_text()
    assert Path("reports/index.html").stat().st_mtime_ns > ledger


def test_fit_waits_for_the_process_that_uses_its_folder(folder, caplog):
    with ThreadPoolExecutor() as pool:
        with other_run("out"):
            waiting = pool.submit(fit, folder="out")
            wait_for(lambda: "in use by another run" in caplog.text or waiting.done())
            assert not Path("out/data/artifacts").exists()
        assert waiting.result().predictions.equals(fit().predictions)


def test_the_command_waits_for_a_fit_in_its_folder(folder):
    arguments = [sys.executable, "-m", "graphmill", "run", write_study(models=["mlp"]), "ingest"]
    with other_run("."):
        run = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
        assert any("in use by another run" in line for line in run.stderr)
        assert not Path("data/artifacts").exists()
    run.communicate()
    assert run.returncode == 0


def test_threads_get_the_results_of_running_alone(folder):
    def process_state():
        logger = logging.getLogger("graphmill")
        return logger.level, logger.propagate, list(logger.handlers), dict(os.environ)

    nodes, edges = shop()
    tables = {"nodes": {"path": nodes, "label": "label"}, "edges": {"path": edges}}
    model = fit("sage", tables)
    calls = [
        lambda: fit("gcn").predictions,
        lambda: model.predict(nodes, edges, join=False),
        lambda: fit("mlp").predictions,
    ]
    alone = [call() for call in calls]
    before = process_state()
    with ThreadPoolExecutor(len(calls)) as pool:
        together = list(pool.map(lambda call: call(), calls))
    assert all(a.equals(b) for a, b in zip(alone, together, strict=True))
    assert process_state() == before


@pytest.fixture
def temporary(folder, monkeypatch):
    """An empty directory for temporary folders, of this process and its children."""
    (folder / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder / "tmp"


@pytest.mark.parametrize("cause", [signal.SIGKILL, signal.SIGHUP])
def test_the_next_run_removes_only_abandoned_temporary_folders(temporary, monkeypatch, cause):
    user_path = write_user_file(temporary / "graphmill-notes/a.csv").parent
    with other_run() as (_, live), other_run() as (process, abandoned):
        process.send_signal(cause)
        process.wait()
        with monkeypatch.context() as patch:
            patch.setattr(os, "getuid", lambda: abandoned.stat().st_uid + 1)
            fit(folder="out")
        assert abandoned.is_dir()
        fit()
        assert set(temporary.glob("graphmill-*")) == {live, user_path}
