"""Servers of the tests' own, on a free loopback port."""

import http.client
import json
import re
import socket
import subprocess
import sysconfig
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa
import uvicorn

from graphmill.api.server.app import build_app
from graphmill.api.server.served import ModelFile
from graphmill.api.server.settings import ServerSettings

from .processes import wait_for

JSON = {"Content-Type": "application/json"}


class Client:
    def __init__(self, port):
        self.port = port

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120))

    def send(self, method, path, body=None, headers=JSON):
        """Return the response, with its body as `text`."""
        with self.connect() as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def post(self, path, request, status=200):
        """Send a value as JSON, or bytes as they are. Return the answer or the error's detail."""
        body = request if isinstance(request, bytes) else json.dumps(request)
        response = self.send("POST", path, body)
        assert response.status == status, response.text
        answer = json.loads(response.text)
        return answer if status == 200 else answer["detail"]

    def get(self, path):
        response = self.send("GET", path)
        assert response.status == 200, response.text
        return json.loads(response.text)


@contextmanager
def serving(path, **settings):
    """Serve a model in a thread of this process. Yield a client that has the `ModelFile`."""
    file = ModelFile(Path(path), "cpu")
    config = uvicorn.Config(build_app(file, ServerSettings(**settings)), ws="none", log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = Client(listener.getsockname()[1])
        client.file = file
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            wait_for(lambda: server.started or not thread.is_alive())
            yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def serve_command(*arguments):
    """Run `graphmill serve` on a free port. Yield a client that has the `process`."""
    program = Path(sysconfig.get_path("scripts"), "graphmill")
    words = [program, "serve", *arguments, "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            address = re.search(r"at http://127\.0\.0\.1:(\d+)", line)
            assert address, line
            client = Client(int(address[1]))
            client.process = process
            yield client
        finally:
            process.terminate()


def records(frame):
    """A pandas frame's rows, with None for a missing value."""
    return pa.table(frame).to_pylist()
