"""The tutorial, and real graphs brought as a user's own files."""

import io
import re
import shlex
import shutil
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import sparse
from support.studies import ROOT, command, jobs_of, plan_of, results, run_plan, write_study
from support.tables import EDGES, NODES, own_dataset

from graphmill.graph.store import read_graph
from graphmill.init import init

pytestmark = pytest.mark.usefixtures("folder")


def test_the_tutorial():
    shutil.copytree(ROOT / "docs/example", ".", dirs_exist_ok=True)
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    lines = re.findall(r"^graphmill .*", tutorial, re.MULTILINE)
    assert [line.split()[1] for line in lines] == ["init", "run", "predict"]
    printed = [command(*shlex.split(line)) for line in lines]
    assert printed[0].split("\n\n")[0] in tutorial
    assert "The edges helped" in Path("reports/study/index.html").read_text(encoding="utf-8")
    scored = pd.read_csv("scored.csv")
    assert scored.id.tolist() == pd.read_csv("new_nodes.csv").customer.tolist()
    assert ",".join(scored.columns) in tutorial
    assert np.allclose(scored.filter(like="probability_").sum(axis=1), 1)


def test_the_example_of_recommending():
    shutil.copytree(ROOT / "docs/example", ".", dirs_exist_ok=True)
    page = (ROOT / "docs/recommending.md").read_text(encoding="utf-8")
    assert Path("library.yaml").read_text() in page
    lines = re.findall(r"^graphmill .*", page, re.MULTILINE)
    _, *printed = (command(*shlex.split(line)) for line in lines)
    listed = pd.read_parquet("reports/library/loans/recommendations.parquet")
    for output, own in zip(printed, ("B007", "R001"), strict=True):
        expected = listed["item"][listed["id"] == own].tolist()
        assert pd.read_csv(io.StringIO(output))["item"].tolist() == expected != []


def test_a_fault_in_a_table_reaches_the_terminal_alone():
    write_study(models=["mlp"], dataset=own_dataset(NODES.replace("-3", "inf"), EDGES))
    for arguments in ("run study.yaml", "init nodes.csv edges.csv --label label --force"):
        output = command("graphmill", *arguments.split(), succeeds=False)
        assert "Error: nodes.csv, row 4, column 'size': 'inf' is infinite" in output
        assert not re.search("Traceback|RuleException", output)


@pytest.mark.parametrize(
    ("name", "label", "id_column", "metric", "least"),
    [
        ("facebook", "page_type", "id", "accuracy", 0.93),
        ("PTBR", "mature", "new_id", "accuracy", 0.66),
        ("chameleon", "target", "id", "r2", 0.5),
    ],
)
def test_musae_files(mirror, name, label, id_column, metric, least):
    """With the study that `init` writes, cut down to one run."""
    files = Path(mirror, "benedekrozemberczki/MUSAE/input")
    tables = f"{files}/target/{name}_target.csv", f"{files}/edges/{name}_edges.csv"
    given = {"label": label, "feature_file": f"{files}/features/{name}.json"}
    init(*tables, given, Path("study.yaml"), "small", False)
    dataset = yaml.safe_load(Path("study.yaml").read_bytes())["datasets"]["small"]
    assert (dataset["nodes"]["id"], dataset["metric"]) == (id_column, metric)
    run_plan(
        plan_of(write_study(models=["sage"], dataset=dataset, seeds=1, training={"epochs": 60}))
    )
    assert float(results()[0]["test"]) >= least


def test_cora_without_features_does_as_well_as_a_gcn_on_one_hot_ids(mirror):
    plan = plan_of(write_study(models=["gcn"], dataset={"from": "cora"}))
    cora = read_graph(jobs_of(run_plan(plan, "download", "ingest"), "ingest")[0].output)
    nodes = pd.DataFrame({"id": range(2708), "label": cora.nodes.labels})
    edges = pd.DataFrame({"source": cora.edges.indices, "target": cora.edges.destinations()})
    sparse.save_npz("ids.npz", sparse.eye_array(2708, format="csr"))
    scores = []
    for name, keys in {"bare": {}, "ids": {"feature_file": "ids.npz"}}.items():
        settings = {"dataset": own_dataset(nodes, edges, keys), "training": {"epochs": 100}}
        run_plan(plan_of(write_study(f"{name}.yaml", models=["gcn"], **settings)))
        scores.append(fmean(float(row["test"]) for row in results(name)))
    assert scores[0] >= max(0.8, scores[1] - 0.01)
