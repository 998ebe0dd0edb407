"""`graphmill serve` under eight concurrent clients on loopback, with one swap of the model.

The clients are threads of this process, and share the machine with the server.
"""

import http.client
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import nodes
import numpy as np
import psutil
import pyarrow as pa
from timing import WORK

import graphmill
from graphmill.storage.artifact import read_digest

N_NODES = 5_000
N_CLIENTS = 8
N_DISTINCT_REQUESTS = 200
WARM_UP_SECONDS = 2
MEMORY_SAMPLES = 12


class Reply(NamedTuple):
    request: int
    seconds: float
    status: int | None
    digest: str | None
    body: bytes


def model_files() -> tuple[Path, Path]:
    """Return the default model's file, and that of the same model after an update."""
    old, new = nodes.model_path(N_NODES), WORK / "server-updated.h5"
    added = nodes.customers(N_NODES // 10, 2 * N_NODES).drop(columns="label")
    sources = 2 * N_NODES + np.arange(len(added)).repeat(nodes.EDGES_PER_NODE)
    graphmill.load(old).update(added, nodes.links(sources, N_NODES)).save(new)
    return old, new


@contextmanager
def server(model: Path, flags: list[str], workers: int) -> Iterator[tuple[psutil.Process, int]]:
    """Start the server, and yield its process and port once every worker is ready."""
    command = [sys.executable, "-m", "graphmill", "serve", str(model), "--port=0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            lines = [process.stderr.readline() for _ in range(workers)]
            if not (address := re.search(r"http://127\.0\.0\.1:(\d+)", lines[-1])):
                raise RuntimeError("".join(lines))
            yield psutil.Process(process.pid), int(address[1])
        finally:
            process.terminate()
            print(process.communicate()[1], end="", file=sys.stderr)


def client(port: int, bodies: list[bytes], first: int, deadline: float) -> list[Reply]:
    """Send one request after another on one connection. A failed request is not repeated."""
    replies = []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for number in count(first, N_CLIENTS):
            if (start := time.perf_counter()) > deadline:
                break
            request = number % len(bodies)
            try:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", "/predict", bodies[request], headers)
                response = connection.getresponse()
                outcome = response.status, response.getheader("Graphmill-Model"), response.read()
            except (OSError, http.client.HTTPException):
                connection.close()
                outcome = 0, None, b""
            replies.append(Reply(request, time.perf_counter() - start, *outcome))
    return replies


@contextmanager
def clients(port: int, bodies: list[bytes], seconds: float) -> Iterator[list[Reply]]:
    """Run the clients beside a block. The list that it gets is filled afterwards."""
    replies: list[Reply] = []
    deadline = time.perf_counter() + seconds
    with ThreadPoolExecutor(N_CLIENTS) as pool:
        runs = [pool.submit(client, port, bodies, first, deadline) for first in range(N_CLIENTS)]
        yield replies
    replies += [reply for run in runs for reply in run.result()]


def python_answers(path: Path, requests: list[dict[str, pa.Table]]) -> tuple[list[Any], float]:
    """Return each request's rows from `Model.predict`, and the CPU time of a call."""
    model = graphmill.load(path)
    model.predict(requests[0]["nodes"], requests[0]["edges"])
    start = time.process_time()
    answers = [model.predict(request["nodes"], request["edges"]) for request in requests]
    seconds = (time.process_time() - start) / len(requests)
    return [answer.to_pylist() for answer in answers], seconds


def measure(seconds: float, workers: int, threads: int | None) -> dict[str, Any]:
    old, new = model_files()
    frames = (nodes.request(1, N_NODES, seed) for seed in range(N_DISTINCT_REQUESTS))
    requests = [{"nodes": pa.table(rows), "edges": pa.table(edges)} for rows, edges in frames]
    bodies = [json.dumps({k: t.to_pylist() for k, t in r.items()}).encode() for r in requests]
    expected = {}
    for path in (old, new):
        expected[read_digest(path)], python_seconds = python_answers(path, requests)
    flags = [f"--workers={workers}", *([f"--threads={threads}"] if threads else [])]
    with tempfile.TemporaryDirectory() as folder:
        served = Path(shutil.copy(old, Path(folder, "model.h5")))
        replacement = Path(shutil.copy(new, Path(folder, "next.h5")))
        with server(served, flags, workers) as (parent, port):
            processes = [parent, *parent.children()]
            with clients(port, bodies, WARM_UP_SECONDS) as warm_up:
                pass
            memory, start = [], time.perf_counter()
            cpu_before = sum(sum(process.cpu_times()[:2]) for process in processes)
            with clients(port, bodies, seconds) as replies:
                for sample in range(1, MEMORY_SAMPLES + 1):
                    time.sleep(
                        max(0, start + seconds * sample / MEMORY_SAMPLES - time.perf_counter())
                    )
                    memory.append(round(sum(p.memory_info().rss for p in processes) / 1e6))
                    if sample == MEMORY_SAMPLES // 2:
                        replacement.replace(served)
            elapsed = time.perf_counter() - start
            cpu = sum(sum(process.cpu_times()[:2]) for process in processes) - cpu_before
    answered = [reply for reply in (*warm_up, *replies) if reply.status == 200]
    median, p99, worst = np.percentile([1000 * reply.seconds for reply in replies], [50, 99, 100])
    return {
        "server": " ".join(flags),
        "requests": len(replies),
        "failed": len(warm_up) + len(replies) - len(answered),
        "unlike Python": sum(
            json.loads(reply.body)["predictions"] != expected[str(reply.digest)][reply.request]
            for reply in answered
        ),
        "by the new model": [reply.digest for reply in replies].count(read_digest(new)),
        "requests per s": round(len(replies) / elapsed, 1),
        "median ms": round(float(median), 1),
        "p99 ms": round(float(p99), 1),
        "longest ms": round(float(worst), 1),
        "server CPU ms per request": round(1000 * cpu / len(replies), 2),
        "Python CPU ms per call": round(1000 * python_seconds, 2),
        "resident MB over time": memory,
    }


def rows(seconds: float = 60) -> list[dict[str, Any]]:
    """Measure the default server, and one with two workers."""
    return [measure(seconds, workers, None) for workers in (1, 2)]
