"""What a report claims of its winner, and of the files that lie beside it."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics
from support.commands import graphmill
from support.pages import Page

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]

N_ROWS = 600


def write_tables():
    """`x` predicts `plan` and `spend` in part. Nothing predicts `coin`, which is 73 % yes."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, N_ROWS))
    nodes = pd.DataFrame({"id": range(N_ROWS), "x": x.round(3), "y": y.round(3)})
    nodes["coin"] = np.where(random.random(N_ROWS) < 0.73, "yes", "no")
    nodes["plan"] = np.where(x + random.normal(size=N_ROWS) > 0, "gold", "basic")
    nodes["spend"] = np.exp(4 + x + random.normal(size=N_ROWS)).round(2)
    nodes.to_csv("nodes.csv", index=False)
    edges = pd.DataFrame({"source": range(N_ROWS), "target": np.roll(range(N_ROWS), 1)})
    edges.to_csv("edges.csv", index=False)


def dataset(label, metric, split=None, **label_keys):
    nodes = {"path": "nodes.csv", "id": "id", "features": ["x", "y"], "label": label, **label_keys}
    entry = {"nodes": nodes, "edges": {"path": "edges.csv"}, "metric": metric}
    return entry | {"split": split or {"train": 0.4, "validation": 0.2}}


def write_study(datasets, widths=(8,), seeds=1, learning_rate=0.03):
    experiment = {
        "datasets": list(datasets),
        "models": [{"name": "mlp", "width": width} for width in widths],
        "samplers": ["full"],
        "training": {"epochs": 25, "learning_rate": learning_rate},
    }
    study = {"seeds": seeds, "datasets": datasets, "experiments": [experiment]}
    Path("study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return "study.yaml"


DATASETS = {"coin": dataset("coin", "accuracy"), "spend": dataset("spend", "r2", logarithm=True)}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("finished")):
        write_tables()
        graphmill("run", write_study(DATASETS))
    return folder


@pytest.fixture
def copy(finished, folder):
    """A working folder in which that study has been run."""
    shutil.copytree(finished, folder, dirs_exist_ok=True)


def test_the_first_box_says_when_nothing_beats_the_constant(copy):
    coin, spend = Page().boxes
    assert coin.startswith("Nothing beats the constant baseline")
    assert "The saved model" not in coin
    assert "The saved model is mlp" in spend


def test_the_metric_of_a_logarithm_is_named_so_beside_the_plain_one(copy):
    table = pd.read_parquet("reports/study/spend/predictions.parquet")
    table["spend"] = pd.read_csv("nodes.csv").spend[table.id.astype(int)].to_numpy()
    tested = table.query("split == 'test'")
    plain = metrics.r2_score(tested.spend, tested.prediction)
    box = Page().boxes[1]
    assert "R² of the logarithm" in box
    assert f"plain R², in the label's units, is {100 * plain:.1f} %" in box


def test_the_model_of_a_renamed_data_set_is_listed_as_left_over(copy):
    assert "Left from an earlier study" not in Page().text
    graphmill("run", write_study({"revenue": DATASETS["spend"]}))
    page = Page()
    for name in DATASETS:
        assert f"Left from an earlier study, and not part of this report: in {name}/" in page.text
        assert f"{name}/model.h5" in page.links
    assert "in revenue/" not in page.text


def test_the_winners_test_score_comes_from_choosing_within_each_split(folder):
    write_tables()
    splits = {"folds": {"folds": 4}, "draws": {"train": 0.3, "validation": 0.1, "count": 4}}
    datasets = {name: dataset("plan", "roc_auc", split) for name, split in splits.items()}
    graphmill("run", write_study(datasets, widths=(2, 3, 4), seeds=4))
    results = pd.read_csv("reports/study/results.csv").query("model == 'mlp'")
    page = Page()
    overview = page.text[: page.text.index(page.boxes[0])]
    for name, box in zip(datasets, page.boxes, strict=True):
        rows = results[results.dataset == name]
        within = rows.test[rows.groupby("split").validation.idxmax()].mean()
        means = rows.groupby("variant")[["validation", "test"]].mean()
        pooled = means.test[means.validation.idxmax()]
        assert f"{100 * within:.1f}" != f"{100 * pooled:.1f}", "the splits all choose the same"
        assert f"Test ROC AUC: {100 * within:.1f} %" in box
        assert f" {100 * pooled:.1f} %" not in box
        assert f"{100 * within:.1f} ±" in overview
