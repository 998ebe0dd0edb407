"""A model's calls run beside other threads and after a fork, and touch no process-wide state."""

import logging
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import pandas as pd
import pytest
import torch
from support.commands import graphmill as command
from support.tables import shop, write

import graphmill
from graphmill.logs import filtering_log

pytestmark = pytest.mark.slow

NODES, EDGES = shop(3000)
SMALL = {
    "nodes": pd.DataFrame({"id": ["new"], "age": [41.0], "region": ["south"]}),
    "edges": pd.DataFrame({"source": "new", "target": ["n1", "n4", "n7"]}),
}
LARGE = {"nodes": NODES.assign(id="x" + NODES.id), "edges": "x" + EDGES, "join": False}
REQUESTS = [SMALL, LARGE]
MODELS = [{"name": "sage", "width": 64}, {"name": "trees", "rounds": 5, "spectral": 0}]


def fit(model):
    tables = {"nodes": {"path": NODES, "label": "label"}, "edges": {"path": EDGES}}
    if model["name"] == "trees":
        model = model | {"labels": False}
    experiment = {"datasets": ["own"], "models": [model], "training": {"epochs": 3}}
    study = {"seeds": 1, "datasets": {"own": tables}, "experiments": [experiment]}
    return graphmill.fit(study=study, progress=False)


@pytest.fixture(scope="module")
def models():
    return list(map(fit, MODELS))


@pytest.fixture(autouse=True)
def _two_threads(_seeded_on_one_thread):
    torch.set_num_threads(2)


def answers(models):
    return [model.predict(**request) for model in models for request in REQUESTS]


def assert_same(actual, expected):
    for a, b in zip(actual, expected, strict=True):
        pd.testing.assert_frame_equal(a, b, atol=1e-6)


def test_threads_get_the_answers_of_running_alone(models):
    expected = answers(models)
    with ThreadPoolExecutor(4) as pool:
        for actual in pool.map(answers, [models] * 8):
            assert_same(actual, expected)


def test_a_call_does_not_wait_for_another_or_see_its_messages(models):
    both_inside = threading.Barrier(2, timeout=30)

    def predict(request):
        messages = []

        def meet(level, message):
            messages.append(message)
            if len(messages) == 1:
                both_inside.wait()

        with filtering_log(meet):
            models[0].predict(**request)
        return " ".join(messages)

    with ThreadPoolExecutor(2) as pool:
        joined, alone = pool.map(predict, REQUESTS)
    assert ("Joined" in joined, "alone" in joined) == (True, False)
    assert ("Joined" in alone, "alone" in alone) == (False, True)


def test_loading_and_predicting_beside_fit_disturbs_neither(models, folder):
    models[0].save("model.h5")
    expected = answers(models[:1])
    n_rounds = 0
    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit, MODELS[0])
        while not fitting.done():
            assert_same(answers([graphmill.load("model.h5")]), expected)
            n_rounds += 1
    assert n_rounds > 1
    assert fitting.result().predictions.equals(models[0].predictions)


def test_the_callers_torch_settings_neither_change_nor_matter(models, folder, monkeypatch):
    def state():
        logger = logging.getLogger("graphmill")
        logs = logger.level, logger.propagate, list(logger.handlers)
        threads = torch.get_num_threads(), numba.get_num_threads()
        return logs, threads, torch.get_default_dtype(), torch.get_rng_state().tolist()

    def check_state(level, message):
        assert pool.submit(state).result() == before

    expected = answers(models)
    for number, model in enumerate(models):
        model.save(f"{number}.h5")
    for name in ("is_available", "device_count", "current_device", "init"):
        monkeypatch.setattr(torch.cuda, name, lambda: pytest.fail("CUDA was touched."))
    arguments = ("--nodes", write("new.csv", SMALL["nodes"]), "--out", "out.csv")
    command("predict", "0.h5", *arguments)
    numba.set_num_threads(2)  # as in a new thread
    autocast = torch.autocast("cpu", torch.bfloat16)
    torch.set_default_dtype(torch.float64)
    try:
        before = state()
        pool = ThreadPoolExecutor(1)
        with (
            pool,
            torch.inference_mode(),
            autocast,
            torch.device("meta"),
            filtering_log(check_state),
        ):
            loaded = [graphmill.load(f"{number}.h5") for number in range(len(models))]
            assert_same(answers(loaded), expected)
            assert len(loaded[0].explain(["n1"]))
        assert state() == before
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads from /proc")
def test_a_small_request_starts_no_thread(models):
    def count_new_threads():
        before = set(Path("/proc/self/task").iterdir())
        for model in models:
            model.predict(**SMALL)
        return len(set(Path("/proc/self/task").iterdir()) - before), torch.get_num_threads()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(count_new_threads).result() == (0, 2)


def test_a_forked_child_predicts(models):
    expected = answers(models)
    torch.ones(2**20).sum()  # This starts OpenMP's threads.
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(answers(models), expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert_same(answers(models), expected)


def test_threads_are_safe_under_numbas_workqueue(models, folder):
    models[0].save("model.h5")
    write("nodes.csv", LARGE["nodes"])
    write("edges.csv", LARGE["edges"])
    program = """
import graphmill, torch
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
torch.set_num_threads(2)
model = graphmill.load("model.h5")
tables = list(ThreadPoolExecutor(4).map(model.predict, ["nodes.csv"] * 40, ["edges.csv"] * 40))
assert all(table["prediction"].equals(tables[0]["prediction"]) for table in tables)
"""
    environment = os.environ | {"NUMBA_THREADING_LAYER": "workqueue"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_an_unknown_device_is_refused(models, folder):
    models[0].save("model.h5")
    with pytest.raises(graphmill.GraphmillError, match="`device` must be cpu, cuda or auto"):
        graphmill.load("model.h5", device="gpu")
