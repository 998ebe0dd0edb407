"""What is predicted and claimed: rare classes, the logarithm and the constant baseline."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn import metrics
from support.commands import graphmill
from support.studies import plan_of, run_plan

from graphmill import save_graph

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("claims")]

N_ROWS = 1500


def examples():
    """Two features, and labels of every kind that they predict in part."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, N_ROWS))

    def highest(values, count):
        noisy = values + random.normal(size=N_ROWS)
        return noisy >= np.sort(noisy)[-count]

    tags = zip(highest(x, 120), highest(y, 60), strict=True)
    return pd.DataFrame(
        {
            "id": [f"n{number}" for number in range(N_ROWS)],
            "x": x.round(3),
            "y": y.round(3),
            "churn": np.where(highest(x, 69), "yes", "no"),
            "plan": np.select([highest(x, 90), highest(y, 60)], ["gold", "silver"], "basic"),
            "tags": ["|" + "a|" * int(a) + "b" * int(b) for a, b in tags],
            "spend": np.exp(4 + 0.8 * x + 1.2 * random.normal(size=N_ROWS)).round(2),
        }
    )


EXAMPLES = examples()


def write_tables():
    """The examples as nodes, as edges between two nodes of their own, and as graphs of two."""
    others = EXAMPLES.id.sample(frac=1, random_state=0).to_numpy()
    pd.DataFrame({"source": EXAMPLES.id, "target": others}).to_csv("edges.csv", index=False)
    EXAMPLES.to_csv("nodes.csv", index=False)
    atoms = EXAMPLES[["id", "x", "y"]].assign(graph=EXAMPLES.id)
    pd.concat([atoms, atoms.assign(id=atoms.id + "b")]).to_csv("atoms.csv", index=False)
    bonds = EXAMPLES.assign(source=EXAMPLES.id, target=EXAMPLES.id + "b")
    bonds.to_csv("bonds.csv", index=False)


def dataset(task, label, metric, **label_keys):
    labels = {"label": label, **label_keys}
    atoms = {"path": "atoms.csv", "id": "id", "features": ["x", "y"]}
    bonds = {"path": "bonds.csv", "source": "source", "target": "target"}
    entry = {"task": task, "metric": metric, "split": {"train": 0.5, "validation": 0.25}}
    if task == "node":
        nodes = atoms | {"path": "nodes.csv"} | labels
        return entry | {"nodes": nodes, "edges": {"path": "edges.csv"}}
    if task == "edge":
        return entry | {"nodes": atoms, "edges": bonds | labels}
    graphs = {"path": "nodes.csv", "id": "id"} | labels
    return entry | {"nodes": atoms | {"graph": "graph"}, "edges": bonds, "graphs": graphs}


def write_study(datasets, experiments):
    study = {"seeds": 1, "datasets": datasets, "experiments": experiments}
    Path("study.yaml").write_text(yaml.safe_dump(study))
    return "study.yaml"


def predictions(folder, name):
    """The exported predictions, beside the true labels."""
    table = pd.read_parquet(folder / "reports/study" / name / "predictions.parquet")
    if "source" in table:
        table["id"] = table.source.str.removesuffix("b")
    return table.merge(EXAMPLES, on="id")


def result(folder, name, model="mlp"):
    rows = pd.read_csv(folder / "reports/study/results.csv")
    rows = rows[(rows.dataset == name) & (rows.model == model)]
    assert len(rows) == 1, f"{name} has {len(rows)} rows for {model}"
    return rows.iloc[0]


@pytest.fixture(scope="module")
def through_init(tmp_path_factory):
    """What `init` writes for the churners and for a heavy tail, run with one model."""
    with chdir(folder := tmp_path_factory.mktemp("init")):
        write_tables()
        datasets = {}
        experiments = []
        for label in ("churn", "spend"):
            EXAMPLES[["id", "x", "y", label]].to_csv(f"{label}.csv", index=False)
            graphmill("init", f"{label}.csv", "edges.csv", "--label", label, "--out", "init.yaml")
            written = yaml.safe_load(Path("init.yaml").read_text())
            Path("init.yaml").unlink()
            datasets |= written["datasets"]
            experiments.append(written["experiments"][0] | {"models": ["mlp"]})
        graphmill("run", write_study(datasets, experiments))
    return folder


def test_churners_are_predicted_only_where_churn_is_the_more_probable(through_init):
    table = predictions(through_init, "churn")
    assert result(through_init, "churn").metric == "roc_auc"
    assert ((table.prediction == "yes") == (table.probability_yes > 0.5)).all()
    assert table.confidence.min() >= 0.5
    validation = table.query("split == 'validation'")
    assert validation.probability_yes.sum() == pytest.approx(
        (validation.churn == "yes").sum(), abs=1
    )


def test_a_heavy_tail_is_predicted_by_its_means(through_init):
    table = predictions(through_init, "spend")
    assert table.prediction.sum() == pytest.approx(table.spend.sum(), rel=0.2)
    with chdir(through_init):
        tables = ("--nodes", "spend.csv", "--edges", "edges.csv")
        graphmill("predict", "reports/study/spend/model.h5", *tables, "--out", "again.csv")
        again = pd.read_csv("again.csv").set_index("id").prediction[table.id]
    # The saved model has been refitted, so its rows differ from those that were scored.
    assert again.sum() == pytest.approx(table.spend.sum(), rel=0.2)


def test_the_plain_r2_stands_beside_that_of_the_logarithm(through_init):
    tested = predictions(through_init, "spend").query("split == 'test'")
    row = result(through_init, "spend")
    plain = metrics.r2_score(tested.spend, tested.prediction)
    assert row.get("test_plain_r2") == pytest.approx(plain, abs=1e-5)
    assert row.test != pytest.approx(plain, abs=0.01)


def test_a_leaderboard_of_own_data_has_a_constant_row(through_init):
    assert result(through_init, "churn", "constant").test == 0.5
    assert -0.05 < result(through_init, "spend", "constant").test <= 0
    assert "constant" in (through_init / "reports/study/leaderboard.md").read_text()


CLASSES = [("node", "churn"), ("node", "plan"), ("edge", "churn"), ("graph", "churn")]
SEPARATED = {"separator": "|"}


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    """Each task and kind of label. The stages run in this process, because there are so many."""
    weighted = {f"{task}-{label}": dataset(task, label, "roc_auc") for task, label in CLASSES}
    weighted["accuracy"] = dataset("node", "churn", "accuracy")
    weighted["tags"] = dataset("node", "tags", "roc_auc", **SEPARATED)
    plain = {f"{task}-{label}-f1": dataset(task, label, "macro_f1") for task, label in CLASSES}
    for average in ("micro", "macro"):
        plain[f"tags-{average}"] = dataset("node", "tags", f"{average}_f1", **SEPARATED)
    plain["graph-spend"] = dataset("graph", "spend", "r2", logarithm=True)
    experiments = [
        {
            "datasets": list(datasets),
            "models": [{"name": "mlp", "width": 16, "embedding": 16}],
            "samplers": ["full"],
            "training": {"epochs": 40, "learning_rate": 0.02, "class_weights": weights},
        }
        for datasets, weights in ((weighted, "balanced"), (plain, "none"))
    ]
    with chdir(folder := tmp_path_factory.mktemp("kinds")):
        write_tables()
        run_plan(plan_of(write_study(weighted | plain, experiments)))
    return folder


@pytest.mark.parametrize(("task", "label"), CLASSES)
def test_class_weights_distort_neither_probabilities_nor_predictions(every_kind, task, label):
    table = predictions(every_kind, f"{task}-{label}")
    probabilities = table.filter(like="probability_").rename(columns=lambda name: name[12:])
    assert (table.prediction == probabilities.idxmax(axis=1)).all()
    assert np.allclose(table.confidence, probabilities.max(axis=1))
    prior = table[label].value_counts(normalize=True).to_dict()
    assert probabilities.mean().to_dict() == pytest.approx(prior, abs=0.02)


def test_accuracy_under_class_weights_is_that_of_the_most_probable_class(every_kind):
    table = predictions(every_kind, "accuracy")
    assert table.confidence.min() >= 0.5
    tested = table.query("split == 'test'")
    is_correct = tested.prediction == tested.churn
    assert result(every_kind, "accuracy").test == pytest.approx(is_correct.mean())


def test_class_weights_do_not_distort_sets_of_labels(every_kind):
    table = predictions(every_kind, "tags")
    for tag in "ab":
        probability = table[f"probability_{tag}"]
        assert (table.prediction.str.contains(tag) == (probability > 0.5)).all()
        assert probability.mean() == pytest.approx(table.tags.str.contains(tag).mean(), abs=0.02)


@pytest.mark.parametrize(("task", "label"), CLASSES)
def test_under_f1_the_threshold_is_chosen_on_validation(every_kind, task, label):
    name = f"{task}-{label}-f1"
    parts = dict(iter(predictions(every_kind, name).groupby("split")))
    for part in ("validation", "test"):
        score = metrics.f1_score(parts[part][label], parts[part].prediction, average="macro")
        assert result(every_kind, name)[part] == pytest.approx(score)
    validation = parts["validation"]
    if label == "churn":
        flagged = validation.probability_yes.to_numpy()
        rivals = [np.where(flagged >= cut, "yes", "no") for cut in np.sort(flagged)[-60:]]
    else:
        probabilities = validation.filter(like="probability_").rename(
            columns=lambda name: name[12:]
        )
        rivals = [(probabilities * [1, by, by]).idxmax(axis=1) for by in (1, 2, 4)]
    best = max(metrics.f1_score(validation[label], rival, average="macro") for rival in rivals)
    assert result(every_kind, name).validation >= best - 1e-9


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_under_f1_the_thresholds_of_labels_are_chosen_on_validation(every_kind, average):
    def score(rows, predicted):
        true = np.column_stack([rows.tags.str.contains(tag) for tag in "ab"])
        return metrics.f1_score(true, predicted, average=average)

    row = result(every_kind, f"tags-{average}")
    parts = dict(iter(predictions(every_kind, f"tags-{average}").groupby("split")))
    for part in ("validation", "test"):
        predicted = np.column_stack([parts[part].prediction.str.contains(tag) for tag in "ab"])
        assert row[part] == pytest.approx(score(parts[part], predicted))
    validation = parts["validation"]
    assert row.validation > score(validation, validation.filter(like="probability_") > 0.5)


def test_graphs_with_a_heavy_tail_are_predicted_by_their_means(every_kind):
    table = predictions(every_kind, "graph-spend")
    assert table.prediction.sum() == pytest.approx(table.spend.sum(), rel=0.2)


def test_the_constant_row_scores_as_one_answer_for_all(every_kind):
    for name in ("node-plan", "edge-churn", "graph-churn", "tags"):
        assert result(every_kind, name, "constant").test == 0.5
    stayed = predictions(every_kind, "accuracy").query("split == 'test'").churn == "no"
    assert result(every_kind, "accuracy", "constant").test == pytest.approx(stayed.mean())


def test_constant_joins_own_data_only_and_is_exported_only_alone(folder):
    write_tables()
    nodes = EXAMPLES[["id", "x", "y"]]
    save_graph("graph.h5", pd.read_csv("edges.csv"), nodes, label="y", label_kind="regression")
    datasets = {
        "saved": {"graph": "graph.h5"},
        "links": {"edges": {"path": "edges.csv"}},
        "embedded": dataset("node", "churn", "roc_auc") | {"task": "embed"},
        "alone": dataset("edge", "plan", "accuracy"),
    }
    untrained = {"epochs": 1, "learning_rate": 1.0}
    experiments = [
        {"datasets": ["saved", "links", "karate"], "models": ["mlp"], "training": untrained},
        {"datasets": ["embedded"], "models": ["mlp"], "training": {"epochs": 1, "steps": 1}},
        {"datasets": ["alone"], "models": ["constant"]},
    ]
    run_plan(plan_of(write_study(datasets, experiments)))
    rows = pd.read_csv("reports/study/results.csv")
    assert sorted(rows.dataset[rows.model == "constant"]) == sorted(datasets)
    assert result(folder, "embedded", "constant").test == 0.5
    assert result(folder, "links", "constant").test_roc_auc == 0.5
    assert result(folder, "saved", "constant").validation > result(folder, "saved").validation
    assert predictions(folder, "saved").prediction.nunique() > 1

    graphmill("predict", "reports/study/alone/model.h5", "--pairs", "edges.csv", "--out", "new.csv")
    for table in (predictions(folder, "alone"), pd.read_csv("new.csv")):
        assert set(table.prediction) == {"basic"}
        assert np.allclose(table.confidence, (EXAMPLES.plan == "basic").mean(), atol=0.04)
