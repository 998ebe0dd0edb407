"""A study run in the caller's process."""

import logging
import os
import random
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch
from support.commands import graphmill
from support.studies import results, write_study
from support.tables import shop
from threadpoolctl import threadpool_info

from graphmill.datasets.readers import tables
from graphmill.errors import GraphmillError
from graphmill.runner.in_process import run_in_process
from graphmill.study.resolve import load_study, study_from

pytestmark = pytest.mark.slow
QUICK = {"training": {"epochs": 3}, "seeds": 1}


def metrics(folder):
    return [(row["model"], row["validation"], row["test"]) for row in results(folder=folder)]


def jobs_run(study, folder):
    updates = []
    run_in_process(study, folder, updates.append)
    return [report.job.split()[0] for report in updates if report.job and not report.message]


def test_it_writes_what_the_command_does_and_only_under_its_folder(folder):
    study = write_study(models=["gcn", "sgc"], samplers=["cluster"], **QUICK)
    report = run_in_process(load_study(study), "inside")
    assert report == folder / "inside/reports/study"
    assert sorted(path.name for path in folder.iterdir()) == ["inside", "study.yaml"]
    assert (folder / "inside/reports/index.html").is_file()

    graphmill("run", study)
    assert metrics("inside") == metrics(".")
    for name in ("predictions.csv", "embeddings.parquet"):
        ours = report / "small" / name
        assert ours.read_bytes() == Path("reports/study/small", name).read_bytes()


def test_only_what_has_changed_is_run_again(folder):
    both = write_study("study.yaml", models=["mlp", "gcn"], **QUICK)
    assert jobs_run(load_study(both), "out") == [
        "ingest",
        "split",
        "train",
        "train",
        "export",
        "manifest",
        "report",
    ]
    assert jobs_run(load_study(both), "out") == []
    one = write_study("study.yaml", models=["mlp"], **QUICK)
    assert jobs_run(load_study(one), "out") == ["export", "manifest", "report"]


def test_progress_counts_the_jobs_and_carries_their_lines(folder, caplog):
    updates = []
    with caplog.at_level("INFO"):
        run_in_process(load_study(write_study(models=["mlp"], **QUICK)), "out", updates.append)
    assert [(r.done, r.total) for r in updates if not r.message] == [(n, 6) for n in range(7)]
    (line,) = (report for report in updates if "validation" in report.message)
    assert line.job.startswith("train generated-")
    assert "validation" not in caplog.text


def test_a_table_in_memory_reaches_the_reader_and_is_known_by_its_fingerprint(folder, monkeypatch):
    nodes, edges = shop()
    nodes.to_csv("hidden.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    calls = []

    def read(settings, files, sources, read_files=tables.read):
        calls.append((settings.nodes[0].path, files, sources))
        on_disk = settings.nodes[0].model_copy(update={"path": "hidden.csv"})
        return read_files(settings.model_copy(update={"nodes": [on_disk]}), files)

    def stages_run(fingerprint):
        sources = {"frame": SimpleNamespace(fingerprint=fingerprint)}
        dataset = {
            "nodes": {"path": "frame", "label": "label"},
            "edges": {"path": Path("edges.csv")},
        }
        experiment = {"datasets": ("own",), "models": ("mlp",), "training": {"epochs": 2}}
        content = {"seeds": 1, "datasets": {"own": dataset}, "experiments": [experiment]}
        stages = jobs_run(study_from(content, sources), "out")
        assert calls[-1] == ("frame", [Path("edges.csv")], sources)
        return stages

    monkeypatch.setattr(tables, "read", read)
    assert "ingest" in stages_run("a")
    assert stages_run("a") == []
    assert "ingest" in stages_run("b")
    assert sorted(path.name for path in Path("out/reports").iterdir()) == ["fit", "index.html"]
    assert not list(folder.rglob("*.yaml"))


def process_state():
    loggers = map(logging.getLogger, ("", "graphmill", "optuna"))
    return {
        "folder": Path.cwd(),
        "environment": dict(os.environ),
        "threads": (torch.get_num_threads(), numba.get_num_threads()),
        "pools": {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        "seeds": (torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())),
        "torch": (torch.is_grad_enabled(), torch.get_default_dtype()),
        "subnormal": float(torch.tensor(1e-30, dtype=torch.float32) * 1e-10),
        "logging": [(log.level, log.propagate, list(log.handlers)) for log in loggers],
    }


def test_the_callers_settings_neither_change_nor_matter(folder):
    search = {"datasets": ["small"], "models": ["mlp"], "trials": 12, "repeats": 0}
    study = write_study(models=["gcn"], search=search | {"training": {"epochs": 1}}, **QUICK)
    run_in_process(load_study(study), "plain")

    torch.manual_seed(7)
    torch.set_num_threads(2)
    numba.set_num_threads(2)
    logging.getLogger("optuna").setLevel(logging.INFO)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            before = process_state()
            run_in_process(load_study(study), "unusual")
            assert process_state() == before
    finally:
        torch.set_default_dtype(torch.float32)
    assert metrics("unusual") == metrics("plain")


def test_a_failure_is_raised_and_warnings_reach_the_callers_log(folder, caplog):
    study = write_study(models=["mlp"], training={"learning_rate": 1e30})
    before = process_state()
    with pytest.raises(GraphmillError, match="diverged"):
        run_in_process(load_study(study), "out")
    assert "seed 0 (1 of 2) diverged" in caplog.text
    after = process_state()
    assert [after[key] for key in ("threads", "logging")] == [
        before[key] for key in ("threads", "logging")
    ]
