"""Files of format version 1 open, whole, in every later version. Never write them again.

They are of the generated tables beside them, through `graphmill run` of study.yaml and tasks.yaml.
"""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from support.commands import graphmill as command
from support.studies import results, run_job

import graphmill
from graphmill.storage.graphs import read_graph
from graphmill.storage.runs import read_run
from graphmill.study.job import Job
from graphmill.study.paths import manifest_path, report_paths

STORED = Path(__file__).parents[1] / "format-1"


def rows(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_graph():
    graph, nodes = read_graph(STORED / "graph.h5"), rows(STORED / "nodes.csv")
    ids, edges = graph.nodes.ids.to_pylist(), graph.edges
    assert ids == [row["id"] for row in nodes]
    assert [graph.nodes.classes[n] for n in graph.nodes.labels] == [row["group"] for row in nodes]
    sizes = [float(row["size"]) for row in nodes]
    x = sparse.csr_array(graph.nodes.features).toarray()
    assert np.corrcoef(x.T, sizes)[-1, :-1].max() > 0.98
    stored = zip(edges.indices, edges.targets(), edges.weights, strict=True)
    listed = {(r["from"], r["to"], float(r["amount"])) for r in rows(STORED / "edges.csv")}
    assert {(ids[u], ids[v], w) for u, v, w in stored if u < v} == listed


def test_a_run():
    run, (expected,) = read_run(STORED / "run.h5"), rows(STORED / "results.csv")
    (seed,) = run.seeds
    assert (seed.metadata.test, run.graph_statistics.n_nodes) == (float(expected["test"]), 60)
    assert seed.curves["validation_score"].max() == float(expected["validation"])
    assert sum(weight.size for weight in seed.weights.values()) == int(expected["parameters"])


def test_a_report_of_that_run(folder):
    manifest = json.loads((STORED / "manifest.json").read_bytes())
    manifest["datasets"][0]["configurations"][0]["run"] = str(STORED / "run.h5")
    Path("data/studies").mkdir(parents=True)
    Path("data/studies/study.json").write_text(json.dumps(manifest))
    run_job(Job("report", {"manifest": manifest_path("study")}, report_paths("study"), {}))
    (old,), (new,) = rows(STORED / "results.csv"), results()
    assert old.items() <= new.items()


def test_a_model_predicts_what_it_did(folder):
    tables = ["--nodes", STORED / "nodes.csv", "--edges", STORED / "edges.csv"]
    command("predict", STORED / "model.h5", *tables, "--out", "new.csv")
    for old, new in zip(rows(STORED / "predictions.csv"), rows("new.csv"), strict=True):
        assert (new["id"], new["prediction"]) == (old["id"], old["prediction"])
        assert float(new["confidence"]) == pytest.approx(float(old["confidence"]), abs=1e-4)


def assert_same_answers(task, answers, number):
    for old, new in zip(rows(STORED / f"answers-{task}.csv"), answers, strict=True):
        assert float(new[number]) == pytest.approx(float(old[number]), abs=1e-5)
        for column in old.keys() & {"id", "source", "target", "item"}:
            assert new[column] == old[column]


def test_a_model_of_links_scores_what_it_did(folder):
    command(
        "predict", STORED / "model-link.h5", "--pairs", STORED / "edges.csv", "--out", "new.csv"
    )
    assert_same_answers("link", rows("new.csv"), "probability")


def test_a_model_of_whole_graphs_predicts_what_it_did(folder):
    tables = ["--nodes", STORED / "atoms.csv", "--edges", STORED / "bonds.csv"]
    command("predict", STORED / "model-graph.h5", *tables, "--out", "new.csv")
    assert_same_answers("graph", rows("new.csv"), "probability_yes")


def test_a_recommender_lists_what_it_did():
    lists = graphmill.load(STORED / "model-recommend.h5").recommend(["R001", "R002"], ["B065"], 3)
    assert_same_answers("recommend", lists.to_pylist(), "score")
