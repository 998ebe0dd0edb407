"""A problem follows from its data set's own keys, whatever models a study lists."""

import pytest
from support import databases
from support.studies import results, write_study

from graphmill.errors import GraphmillError
from graphmill.runner.in_process import run_in_process
from graphmill.study.resolve import load_study

EDGES = {"path": "payments.csv", "source": "payer", "target": "payee", "time": "day"}
EDGES |= {"label": "label"}
MODELS = [["gcn"], ["gcn", "trees"], ["sage", "tgat"], ["auto"]]


def timed_edges(models, edge_keys=None, experiment=None, **keys):
    entry = {"edges": EDGES | (edge_keys or {})} | keys
    return load_study(databases.write(databases.shop(), entry, models, **experiment or {}))


@pytest.mark.parametrize(
    ("keys", "task"),
    [
        ({"history": "static"}, "edge"),
        ({"split": "random"}, "edge"),
        ({"task": "forecast"}, "forecast"),
        ({"edge_keys": {"known_after": 0}}, "forecast"),
    ],
)
def test_the_models_never_change_the_problem(folder, keys, task):
    (first,), *others = (timed_edges(models, **keys).problems for models in MODELS)
    assert first.task_name == task
    assert others == [[first]] * len(others)


def test_timed_edges_without_a_task_are_of_the_task_edge(folder):
    assert [problem.task_name for problem in timed_edges(["gcn"]).problems] == ["edge"]


@pytest.mark.parametrize(
    ("models", "experiment"),
    [
        (["auto"], {}),
        (["gcn", {"name": "trees", "rounds": 5}], {}),
        (["tgat"], {}),
        (["sage"], {"samplers": ["temporal"]}),
    ],
)
@pytest.mark.parametrize("keys", [{}, {"task": "edge"}])
def test_a_study_whose_models_implied_a_forecast_must_say_which_it_means(
    folder, models, experiment, keys
):
    with pytest.raises(GraphmillError, match=r"shop: .*`task: forecast`.*`history: static`"):
        timed_edges(models, experiment=experiment, **keys)


def test_auto_does_not_change_a_recommenders_protocol(folder):
    def problems(models, task):
        dataset = {"from": "generated-shop", "task": task}
        return load_study(write_study(models=models, dataset=dataset)).problems

    history = {"name": "recommend", "query": "history"}
    assert problems(["auto"], history) == problems(["ease"], history)
    assert problems(["ease"], "recommend")[0].task.query == "latest"
    with pytest.raises(GraphmillError, match=r"`task: \{name: recommend, query: history\}`"):
        problems(["auto"], "recommend")


@pytest.mark.slow
def test_auto_serves_timed_edges_as_the_task_edge(folder):
    study = timed_edges(["auto"], experiment={"training": {"epochs": 2}}, history="static")
    run_in_process(study, ".")
    finished = [row for row in results() if row["status"] == "ok"]
    assert {row["task"] for row in finished} == {"edge"}
    assert {"trees", "ensemble"} <= {row["model"] for row in finished}


def test_a_file_name_may_start_with_a_tilde(folder):
    (folder / "~edges.csv").write_text("from,to\na,b\n")
    study = write_study(models=["gcn"], dataset={"edges": {"path": "~edges.csv"}})
    assert list(load_study(study).problems[0].user_files) == ["~edges.csv"]
