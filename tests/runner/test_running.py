"""A run loses no model, and names a fault of the system as that."""

import io
import shutil
import threading
import zipfile
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import h5py
import pytest
from support.commands import graphmill
from support.pages import Page
from support.studies import ROOT, SMALL, command, results, write_study

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("running")]

# The features alone say little, so gcn wins.
NOISY = SMALL | {"options": SMALL["options"] | {"signal": 0.5}}
# Enough runs to use up a dozen descriptors, if each held one.
MLPS = [{"name": "mlp", "width": width} for width in range(4, 14)]
EXPORTED = Path("reports/study/small")


def study(models, path="study.yaml", **training):
    return write_study(path, models=models, dataset=NOISY, seeds=1, training=training)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def exported_model(folder=EXPORTED):
    with h5py.File(Path(folder, "model.h5")) as model:
        stored = "".join(map(str, model.attrs.values()))
    (name,) = (name for name in ("mlp", "gcn") if f'"name": "{name}"' in stored)
    return name


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("finished")):
        graphmill("run", study([*MLPS, "gcn"]))
        assert exported_model() == "gcn"
    return folder


@pytest.fixture
def copy(finished, folder):
    """A working folder in which that study has been run."""
    shutil.copytree(finished, folder, dirs_exist_ok=True)


def test_a_failed_export_keeps_the_last_good_files_and_the_report_says_whose_they_are(copy):
    before = contents(EXPORTED)
    printed = graphmill("run", study(MLPS[:1], learning_rate=1e30), succeeds=False)
    assert "Every run diverged" in printed
    assert contents(EXPORTED) == before
    assert [row["model"] for row in results()] == ["mlp"]
    assert "These files are from an earlier run, of gcn, full, seed 0" in Page().text


@pytest.mark.parametrize("targets", [[], ["export"]])
def test_report_and_model_agree_after_snakemakes_records_are_deleted(copy, targets):
    shutil.rmtree(".snakemake")
    graphmill("run", study(MLPS[:1]), *targets)
    assert [row["model"] for row in results()] == ["mlp"]
    assert exported_model() == "mlp"
    assert "earlier run" not in Page().text


def test_two_studies_of_one_name_keep_their_own_models(copy):
    before = contents(EXPORTED)
    Path("other").mkdir()
    printed = graphmill("run", study(MLPS[:1], "other/study.yaml"))
    assert contents(EXPORTED) == before
    assert "The report is reports/other-study/index.html" in printed
    assert exported_model("reports/other-study/small") == "mlp"
    assert "reports/other-study/index.html" in graphmill("report", "other/study.yaml")


def with_few_descriptors(*arguments, succeeds):
    launcher = (
        "import os, resource, sys;"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (12, 12));"
        "os.execv(sys.executable, [sys.executable, '-m', 'graphmill', *sys.argv[1:]])"
    )
    return command("python", "-c", launcher, *arguments, succeeds=succeeds)


def test_descriptors_do_not_grow_with_the_study(copy):
    before = results()
    with_few_descriptors("report", "study.yaml", succeeds=True)
    assert results() == before


def test_too_few_descriptors_for_a_run_are_named_as_that(copy):
    printed = with_few_descriptors("run", "study.yaml", "-F", succeeds=False)
    assert "ulimit -n" in printed
    assert "Traceback" not in printed


@pytest.fixture
def mirror_server(monkeypatch):
    """A mirror that answers every request with its `body`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", len(self.server.body))
            self.end_headers()
            self.wfile.write(self.server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("GRAPHMILL_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def test_a_web_page_is_not_kept_as_an_archive(folder, mirror_server):
    write_study(models=["mlp"], dataset={"from": "ppi"})
    mirror_server.body = b"<html>Sign in to use this network</html>"
    assert "not a whole zip file" in graphmill("run", "study.yaml", "download", succeeds=False)
    assert list(Path("data/raw").rglob("*.*")) == []

    # One that an earlier version has kept is replaced.
    Path("data/raw/ppi").mkdir(parents=True, exist_ok=True)
    Path("data/raw/ppi/ppi.zip").write_bytes(page := mirror_server.body)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("train_graph.json", "{}")
    mirror_server.body = packed.getvalue()
    graphmill("run", "study.yaml", "download")
    assert Path("data/raw/ppi/ppi.zip").read_bytes() == mirror_server.body
    # It might have been the user's own file.
    assert [path.read_bytes() for path in Path("data/raw/ppi").glob("ppi.zip.*.bak")] == [page]


def test_a_name_that_snakemake_would_expand_gets_a_plain_message(folder):
    printed = graphmill("run", study(["mlp"], "a<b>.yaml"), succeeds=False)
    assert "Rename" in printed
    assert "may not hold '<b>'" in printed


def test_a_study_runs_where_neither_the_installation_nor_the_home_can_be_written(
    folder, monkeypatch
):
    # Permissions do not bind root, so files stand where the folders of the caches would go.
    package = folder / "site/graphmill"
    shutil.copytree(ROOT / "stages", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "workflow", package / "workflow")
    for subpackage in package.rglob("__init__.py"):
        subpackage.with_name("__pycache__").touch()
    (folder / "home").touch()
    for variable in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "NUMBA_CACHE_DIR", "MPLCONFIGDIR"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    printed = graphmill("run", study(MLPS[:1], epochs=1))
    assert "matplotlib" not in printed.lower()
    assert exported_model() == "mlp"
    assert list(Path(".snakemake/cache/numba").rglob("*.nbi"))
