"""A running server: replacing its model, its access rules, its OpenAPI page and its process."""

import base64
import json
import logging
import shutil
import socket
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from support.commands import graphmill as command
from support.pages import Page
from support.processes import wait_for
from support.servers import JSON, serve_command, serving
from support.studies import ROOT
from support.studies import command as run_program
from support.tables import shop

import graphmill
from graphmill.api.server import served
from graphmill.api.server.served import ModelFile

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

REQUEST = {
    "nodes": [{"id": "new", "age": 41.0, "region": "south"}],
    "edges": [{"source": "new", "target": target} for target in ("n1", "n4", "n7")],
}
BODY = json.dumps(REQUEST)
TOKEN = "a-token-for-this-test"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two models' files, each with Python's answer. Only the first reads the column `region`."""
    nodes, edges = shop(120)
    answers = {}
    for name, table in (("first", nodes), ("second", nodes.drop(columns="region"))):
        tables = {"nodes": {"path": table, "label": "label"}, "edges": {"path": edges}}
        experiment = {"datasets": ["own"], "models": ["sage"], "training": {"epochs": 2}}
        study = {"seeds": 1, "datasets": {"own": tables}, "experiments": [experiment]}
        model = graphmill.fit(study=study, progress=False)
        model.save(path := tmp_path_factory.mktemp(name) / "model.h5")
        answers[path] = model.predict(*map(pd.DataFrame, REQUEST.values())).to_dict("records")
    assert len({str(answer) for answer in answers.values()}) == 2
    return answers


@pytest.fixture(autouse=True)
def _quick_polls_and_no_token(monkeypatch):
    monkeypatch.setattr(served, "POLL_SECONDS", 0.02)
    monkeypatch.delenv("GRAPHMILL_TOKEN", raising=False)


def by_rename(source):
    Path(shutil.copy(source, "next.h5")).replace("model.h5")


def by_copy(source):
    shutil.copyfile(source, "model.h5")


def by_link(source):
    Path("next.h5").symlink_to(source)
    Path("next.h5").replace("model.h5")


@pytest.mark.parametrize("install", [by_rename, by_copy, by_link])
def test_a_new_file_is_served_without_a_failed_request(files, install):
    first, second = files
    install(first)
    stop = threading.Event()
    with serving("model.h5", threads=2) as client, ThreadPoolExecutor(3) as pool:

        def ask():
            return client.post("/predict", REQUEST)["predictions"]

        def keep_asking():
            while not stop.is_set():
                assert ask() in files.values()

        assert ask() == files[first]
        assert "region" in str(client.get("/openapi.json"))
        before = client.get("/health")["model"]
        old_graph = weakref.ref(client.file.model._stored.graph)
        askers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            install(second)
            wait_for(lambda: ask() == files[second])
        finally:
            stop.set()
        for asker in askers:
            asker.result()
        assert "region" not in str(client.get("/openapi.json"))
        digest = client.send("POST", "/predict", BODY).getheader("Graphmill-Model")
        assert before["digest"] != client.get("/health")["model"]["digest"] == digest
        wait_for(lambda: old_graph() is None)


def test_a_bad_file_is_reported_once_and_the_old_model_stays(files, caplog):
    first, second = files
    content = second.read_bytes()
    by_copy(first)
    file = ModelFile(path := Path("model.h5"), "cpu")
    model = file.model
    other_kind = (ROOT / "tests/format-2/graph.h5").read_bytes()
    half = len(content) // 2
    for bad in (content[:half], b"", content[:half].ljust(len(content), b"\0"), other_kind, None):
        caplog.clear()
        path.unlink() if bad is None else path.write_bytes(bad)
        for _ in range(5):
            file.poll()
        assert [record.levelno for record in caplog.records] == [logging.WARNING]
        assert file.model is model
        assert "model.h5" in file.health()["failed_reload"]["error"]
    caplog.clear()
    for size in (10, half, len(content), None):  # A file that is still growing is not damaged.
        if size:
            path.write_bytes(content[:size])
        file.poll()
    assert logging.WARNING not in [record.levelno for record in caplog.records]
    assert file.model.digest != model.digest
    assert file.health()["failed_reload"] is None


def test_a_web_page_cannot_use_a_server_without_a_token(files):
    with serving(next(iter(files))) as client:

        def status(**headers):
            return client.send("POST", "/predict", BODY, JSON | headers).status

        for host in ("localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"):
            assert status(Host=host) == 200
        for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:80", ""):
            assert status(Host=host) == 403
        assert client.send("GET", "/openapi.json", headers={"Host": "example.test"}).status == 403
        for kind in ("text/plain", "text/plain; application/json", "multipart/form-data", ""):
            assert status(**{"Content-Type": kind}) == 415
        assert status(**{"Content-Type": "application/json; charset=utf-8"}) == 200
        headers = {"Origin": "http://example.test", "Access-Control-Request-Method": "POST"}
        preflight = client.send("OPTIONS", "/predict", headers=headers)
        assert (preflight.status, preflight.getheader("Access-Control-Allow-Origin")) == (405, None)


def test_with_a_token_every_path_needs_it(files):
    with serving(next(iter(files)), token=TOKEN.encode()) as client:

        def status(authorization):
            headers = JSON | {"Authorization": authorization, "Host": "example.test"}
            return client.send("POST", "/predict", BODY, headers).status

        assert status(f"Bearer {TOKEN}") == 200
        assert status("Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()) == 200
        for wrong in (
            "",
            "Bearer",
            TOKEN,
            f"Bearer {TOKEN[:-1]}",
            "Bearer é",
            "Basic é",
            "Basic a",
        ):
            assert status(wrong) == 401
        for path in ("/health", "/docs", "/openapi.json", "/unknown"):
            assert client.send("GET", path).status == 401


def test_another_address_needs_a_token(monkeypatch):
    addresses = []

    def refuse_to_bind(self, address):
        addresses.append(address)
        raise PermissionError(13, "")

    monkeypatch.setattr(socket.socket, "bind", refuse_to_bind)

    def error(*flags):
        return command("serve", "model.h5", *flags, succeeds=False)

    for host in ("0.0.0.0", "::", "", "0", "192.0.2.1", "localhost.example.test"):
        assert "needs a token" in error("--host", host)
    monkeypatch.setenv("GRAPHMILL_TOKEN", "guessable")
    message = error("--host", "0.0.0.0")
    assert "at least 16" in message
    assert "guessable" not in message
    assert addresses == []
    Path("token").write_text(TOKEN + "\n")
    assert "Cannot listen" in error("--host", "0.0.0.0", "--token-file", "token")
    monkeypatch.delenv("GRAPHMILL_TOKEN")
    assert "Cannot listen" in error()
    assert addresses == [("0.0.0.0", 8000), ("127.0.0.1", 8000)]


def test_a_port_in_use_and_a_missing_extra_are_one_line_each(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (line,) = command("serve", "model.h5", "--port", port, succeeds=False).splitlines()
    assert f"port {port}: Address already in use" in line
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    (line,) = command("serve", "model.h5", succeeds=False).splitlines()
    assert "pip install 'graphmill[serve]'" in line


def test_a_damaged_file_stops_the_start_of_several_workers():
    Path("model.h5").write_text("junk")
    output = run_program(
        "graphmill", "serve", "model.h5", "--port=0", "--workers=2", succeeds=False
    )
    (line,) = output.splitlines()
    assert "model.h5 is missing, damaged" in line


def test_the_openapi_page_needs_no_other_host(files):
    with serving(next(iter(files))) as client:
        links = Page(client.send("GET", "/docs").text).links
        assert len(links) >= 2
        for link in links:
            assert link.startswith("/static")
            with client.connect() as connection:
                connection.request("HEAD", link)
                assert connection.getresponse().status == 200


def test_sigterm_lets_a_running_request_finish(files, monkeypatch):
    monkeypatch.setenv("GRAPHMILL_TOKEN", TOKEN)
    path = next(iter(files))
    with serve_command(path) as client, client.connect() as connection:
        connection.putrequest("POST", "/predict")
        headers = JSON | {"Authorization": f"Bearer {TOKEN}", "Content-Length": len(BODY)}
        for header in headers.items():
            connection.putheader(*header)
        connection.endheaders(BODY[:10].encode())
        assert client.send("GET", "/health").status == 401
        client.process.terminate()

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", client.port))

        wait_for(is_closed)
        connection.send(BODY[10:].encode())
        assert json.load(connection.getresponse())["predictions"] == files[path]
        assert (client.process.wait(), client.process.stderr.read()) == (0, "")
