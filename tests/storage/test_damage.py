"""Files that are damaged, foreign or hostile are refused by name."""

import gzip
import io
import os
import re
import subprocess
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import h5py
import numpy as np
import pytest
from support.studies import SMALL, jobs_of, plan_of, run_job, run_plan, transform_of, write_study
from support.trials import training_job

from graphmill.errors import GraphmillError
from graphmill.io.integrity import check_archive
from graphmill.io.sources import read_table
from graphmill.settings.files import TableFile
from graphmill.storage.artifact import Artifact, write_artifact


@pytest.mark.parametrize("fault", ["empty", "halved", "a byte short", "newer"])
@pytest.mark.parametrize("name", ["graph", "split"])
def test_the_command_in_the_message_mends_an_artifact(folder, fault, name):
    job = training_job(models=["mlp"], seeds=1)
    size = (path := Path(job.inputs[name])).stat().st_size
    if fault == "newer":
        with h5py.File(path, "r+") as file:
            file.attrs["format_version"] += 1
    else:
        os.truncate(path, {"empty": 0, "halved": size // 2}.get(fault, size - 1))
    with pytest.raises(
        GraphmillError, match=rf"(?s)^{re.escape(str(path))} .*graphmill run"
    ) as raised:
        run_job(job)
    subprocess.run(re.findall("`(.*?)`", str(raised.value))[0], shell=True, check=True)
    run_plan(plan_of("study.yaml"), "ingest", "split", "train")
    assert Path(job.output).exists()


def test_nobody_is_told_to_delete_a_file_of_their_own(folder):
    Path("model.h5").write_bytes(b"cut off")
    with pytest.raises(GraphmillError, match="copy or save it again"):
        Artifact("model.h5")


def last_is(value):
    return lambda array: np.r_[array.ravel()[:-1], value].astype(array.dtype).reshape(array.shape)


@pytest.mark.parametrize(
    ("sampler", "artifact", "array", "change"),
    [
        ("full", "graph", "relations/0/indices", last_is(300)),
        ("full", "graph", "relations/0/indices", last_is(-1)),
        ("full", "graph", "relations/0/indices", lambda a: a[:-1]),
        ("full", "graph", "relations/0/indices", lambda a: a.astype(np.float32)),
        ("full", "graph", "relations/0/indptr", lambda a: np.r_[0, a[-2:0:-1], a[-1]]),
        ("full", "graph", "relations/0/indptr", lambda a: a[1:]),
        ("full", "graph", "nodes/0/features/dense", lambda a: a[1:]),
        ("full", "graph", "nodes/0/labels", last_is(3)),
        ("full", "graph", "nodes/0/ids/offsets", last_is(10**6)),
        ("full", "split", "roles", lambda a: np.hstack([a, a])),
        ("full", "split", "targets", lambda a: a[1:]),
        ("cluster", "metis", "parts", last_is(300)),
        ("cluster", "metis", "parts", lambda a: np.r_[a, a]),
        ("shadow", "ppr", "indices", last_is(300)),
        ("shadow", "ppr", "indptr", lambda a: np.r_[0, a]),
        ("importance", "walks", "weights", lambda a: a[1:]),
        ("hag", "shared_sources", "indices", lambda a: np.r_[300, a[1:]].astype(a.dtype)),
        ("hag", "shared_sources", "levels", last_is(10**6)),
    ],
)
def test_no_kernel_meets_an_index_out_of_bounds(folder, sampler, artifact, array, change):
    job = training_job(models=["gcn"], samplers=[sampler], seeds=1)
    path = job.inputs.get(artifact) or transform_of(job, "whole", artifact)
    stored = Artifact(path)
    changed = stored.arrays | {array: change(stored[array])}
    write_artifact(path, stored.kind, changed, stored.metadata, stored.provenance)
    with pytest.raises(GraphmillError, match=f"{re.escape(path)} is missing, damaged"):
        run_job(job)


def test_pairs_must_be_of_the_graph(folder):
    job = training_job(models=["gcn"], dataset=SMALL | {"task": "link"}, seeds=1)
    split = Artifact(job.inputs["split"])
    split["examples/0/pairs"][0, 0] = 300
    write_artifact(split.path, "split", split.arrays, split.metadata, {})
    with pytest.raises(GraphmillError, match="pairs has a value outside 0 to 299"):
        run_job(job)


def zipped(members):
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def little_memory(monkeypatch):
    for module in ("io.limits", "io.integrity"):
        monkeypatch.setattr(f"graphmill.{module}.memory_limit", lambda: 10**6)


@pytest.mark.parametrize("name", ["../x", "a/../../x", "/etc/x", "..\\x", "C:\\x"])
@pytest.mark.parametrize("nested", [False, True])
def test_an_archive_may_not_reach_outside_its_folder(folder, name, nested):
    content = zipped({"fine/a..b": b"", name: b""})
    Path("a.zip").write_bytes(zipped({"inner.npz": content}) if nested else content)
    with pytest.raises(GraphmillError, match=r"a\.zip holds .* outside its own folder"):
        check_archive("a.zip")


@pytest.mark.parametrize("nested", [False, True])
def test_an_archive_may_not_unpack_past_the_limit(folder, little_memory, nested):
    for size in (400_000, 600_000):
        content = zipped({"a": bytes(size), "b": bytes(size)})
        Path(f"{size}.npz").write_bytes(zipped({"inner.npz": content}) if nested else content)
    check_archive("400000.npz")
    with pytest.raises(GraphmillError, match=r"Unpacking .*600000\.npz needs"):
        check_archive("600000.npz")


def test_nor_may_a_compressed_table(folder, little_memory):
    Path("t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 10**6))
    with pytest.raises(GraphmillError, match=r"Unpacking t\.csv\.gz needs"):
        read_table(TableFile(path="t.csv.gz"))


def test_ingest_checks_an_archive_before_its_reader_opens_it(folder):
    Path("nodes.csv").write_text("id,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(20)))
    Path("edges.csv").write_text("from,to\n0,1\n")
    Path("x.npz").write_bytes(zipped({"../data.npy": b""}))
    nodes = {"path": "nodes.csv", "id": "id", "label": "label", "feature_file": "x.npz"}
    dataset = {"nodes": nodes, "edges": {"path": "edges.csv", "source": "from", "target": "to"}}
    with pytest.raises(GraphmillError, match="outside its own folder"):
        run_job(*jobs_of(plan_of(write_study(models=["mlp"], dataset=dataset)), "ingest"))
