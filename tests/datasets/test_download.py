import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.studies import run_job

from graphmill.errors import GraphmillError
from graphmill.storage.artifact import Artifact
from graphmill.study.job import Job

CONTENT = b"a graph"
CUT_OFF = CONTENT[:3]  # after the whole has been announced
FILE = Path("raw/data/g.txt")


@pytest.fixture
def server(folder, monkeypatch):
    """Answers with the statuses and bodies in `replies`, and then with the right file."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            status, body = self.server.replies.pop(0) if self.server.replies else (200, CONTENT)
            self.send_response(status)
            self.send_header("Content-Length", len(CONTENT) if body == CUT_OFF else len(body))
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.delenv("GRAPHMILL_MIRROR", raising=False)
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def download(server, checked=True):
    files = {"data/g.txt": hashlib.sha256(CONTENT).hexdigest() if checked else None}
    settings = {"url": f"{server.url}/owner/repo/abc", "mirror": "owner/repo", "files": files}
    run_job(Job("download", {}, ["raw/download.h5"], settings))


def test_a_file_is_fetched_once_with_progress(server, capsys):
    download(server)
    download(server)
    assert server.asked == ["/owner/repo/abc/data/g.txt"]
    assert FILE.read_bytes() == CONTENT
    assert list(Artifact("raw/download.h5", "download").metadata["files"]) == ["data/g.txt"]
    assert "100%" in capsys.readouterr().err


def test_errors_and_wrong_content_are_retried(server):
    server.replies = [(500, b""), (200, b"cut o")]
    download(server)
    assert FILE.read_bytes() == CONTENT


def test_a_cut_off_file_is_noticed_even_without_a_checksum(server):
    server.replies = [(200, CUT_OFF)]
    download(server, checked=False)
    assert FILE.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("reply", "cause"),
    [((404, b""), "404"), ((200, b"other"), "SHA256"), ((200, CUT_OFF), "IncompleteRead")],
)
def test_a_failure_names_the_url_and_the_setting_and_leaves_no_file(server, reply, cause):
    server.replies = [reply] * 3
    with pytest.raises(GraphmillError, match=f"(?s)abc/data/g.txt.*{cause}.*GRAPHMILL_MIRROR"):
        download(server)
    assert not [path for path in Path("raw").rglob("*") if path.is_file()]


def test_a_silent_server_is_given_up(folder, monkeypatch):
    monkeypatch.delenv("GRAPHMILL_MIRROR", raising=False)
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    monkeypatch.setattr("graphmill.download.TIMEOUT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = SimpleNamespace(url=f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(GraphmillError, match="timed out"):
            download(server)


def test_mirror_as_a_url(server, monkeypatch):
    monkeypatch.setenv("GRAPHMILL_MIRROR", f"{server.url}/copy/")
    download(server)
    assert server.asked == ["/copy/owner/repo/data/g.txt"]


def test_mirror_as_a_folder_is_checked_too(server, monkeypatch):
    mirrored = Path("my mirror/owner/repo/data/g.txt")
    mirrored.parent.mkdir(parents=True)
    monkeypatch.setenv("GRAPHMILL_MIRROR", "my mirror")
    mirrored.write_bytes(b"tampered")
    with pytest.raises(GraphmillError, match="SHA256"):
        download(server)
    mirrored.write_bytes(CONTENT)
    download(server)
    assert (FILE.read_bytes(), server.asked) == (CONTENT, [])


def test_ingest_refuses_a_file_that_changed_after_its_download(server):
    download(server)
    FILE.write_bytes(b"tampered")
    job = Job("ingest", {"download": "raw/download.h5"}, ["g.h5"], {"reader": "lane"})
    with pytest.raises(GraphmillError, match=r"g\.txt is missing or has changed"):
        run_job(job)
