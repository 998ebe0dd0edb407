"""docs/internals/extending.md, followed in a copy of the package."""

import re
import shutil
from functools import partial

import pandas as pd
import pytest
from support.studies import ROOT, command, results, write_study

pytestmark = pytest.mark.slow


@pytest.fixture
def extended(folder):
    """The command line of a copy that has the page's files."""
    package = folder / "copy/graphmill"
    shutil.copytree(ROOT / "stages", package)
    shutil.copytree(ROOT / "workflow", package / "workflow")
    page = (ROOT / "docs/internals/extending.md").read_text(encoding="utf-8")
    steps = re.findall(r"(?:Write|end of) `(\S+)`.*?```\w+\n(.*?)```", page, re.DOTALL)
    assert len(steps) == 5
    for path, text in steps:
        with (folder / path.replace("stages", str(package))).open("a", encoding="utf-8") as file:
            file.write(text)
    return partial(command, "graphmill", PYTHONPATH=str(package.parent))


def test_a_model_a_sampler_an_estimator_and_a_data_set_take_one_file_each(extended, mirror):
    extended("run", "new.yaml", GRAPHMILL_MIRROR=mirror)
    methods = {(r["dataset"], r["model"], r["variant"]) for r in results("new")}
    assert methods == {
        ("texas-folds", "neighbours", "probability=0.8"),
        ("texas-folds", "ridge", ""),
    }
    assert all(float(row["validation"]) > 0.4 for row in results("new"))


def test_the_new_estimator_is_saved_and_scores_new_rows(extended):
    example = ROOT / "docs/example"
    dataset = {
        "nodes": {"path": str(example / "nodes.csv"), "id": "customer", "label": "segment"},
        "edges": {"path": str(example / "edges.csv")},
    }
    extended("run", write_study(models=["ridge"], dataset=dataset, seeds=1))
    metrics = {row["model"]: float(row["test"]) for row in results()}
    assert metrics["ridge"] > metrics["constant"] + 0.3
    tables = ["--nodes", example / "new_nodes.csv", "--edges", example / "new_edges.csv"]
    extended("predict", "reports/study/small/model.h5", *tables, "--out", "new.csv")
    predictions = pd.read_csv("new.csv")
    assert (len(predictions), predictions.prediction.nunique()) == (8, 3)
