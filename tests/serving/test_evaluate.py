"""`evaluate` for nodes, edges and graphs, against scikit-learn, SciPy and pandas."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer
from support.commands import graphmill as command
from support.monitoring import TREES, fit, scores
from support.pages import Page

import graphmill
from graphmill import GraphmillError

TESTS = Path(__file__).parents[1]
EXAMPLE = TESTS.parent / "docs/example"
FEATURES = ["x", "amount", "region"]
approx = pytest.approx


def people(start, count):
    random = np.random.default_rng(start)
    x = random.normal(size=count)
    signal = x + random.normal(0, 0.6, count)
    nodes = pd.DataFrame(
        {
            "id": np.arange(start, start + count),
            "x": x,
            "amount": random.lognormal(3, 1, count).round(2),
            "region": random.choice(["north", "south", "west"], count),
            "tier": np.array(["low", "mid", "top"])[np.digitize(signal, [-0.3, 0.8])],
            "spend": np.exp(signal),
            "tags": [f"{'a' * int(s > 0)}|{'b' * int(s > 1)}" for s in signal],
        }
    )
    # A later node has as many edges as a training node, which is also the target of some.
    ends = random.integers(0, [[count], [400]], (2, count * (8 if start else 4)))
    return nodes, pd.DataFrame({"source": start + ends[0], "target": ends[1]})


NODES, EDGES = people(0, 400)
LATER, LATER_EDGES = people(1000, 300)


def first_rows(count):
    return LATER[:count], LATER_EDGES[LATER_EDGES["source"] < 1000 + count]


def fit_people(label, keys=None, **experiment):
    model = TREES | {"spectral": 0, "labels": not experiment}
    nodes = {"path": NODES, "features": FEATURES, "label": label} | (keys or {})
    return fit({"nodes": nodes, "edges": {"path": EDGES}}, model, **experiment)


@pytest.fixture(scope="module")
def model():
    return fit_people("tier")


@pytest.fixture(scope="module")
def refitted():
    return fit_people("tier", {"features": ["amount"]}, refit=True)


@pytest.fixture(scope="module")
def evaluation(model):
    return model.evaluate(LATER, LATER_EDGES)


def test_classification_scores_equal_those_of_scikit_learn(model, evaluation):
    scored = model.predict(LATER.drop(columns="tier"), LATER_EDGES)
    probabilities = scored.filter(like="probability_").to_numpy(float)
    is_right = scored["prediction"] == LATER["tier"]
    one_hot = pd.get_dummies(LATER["tier"]).to_numpy(float)
    assert scores(evaluation).to_dict() == approx(
        {
            "accuracy": is_right.mean(),
            "macro_f1": metrics.f1_score(LATER["tier"], scored["prediction"], average="macro"),
            "roc_auc": metrics.roc_auc_score(one_hot, probabilities),
            "brier": metrics.mean_squared_error(one_hot, probabilities) * 3 / 2,
        }
    )
    first = evaluation.scores.iloc[0]
    wilson = stats.binomtest(is_right.sum(), 300).proportion_ci(method="wilson")
    assert first["standard_error"] == approx(is_right.sem())
    assert (first["lower"], first["upper"]) == approx(wilson, abs=0.001)
    trained = model.predictions.query("split == 'train'")["label"]
    assert first["baseline"] == approx((LATER["tier"] == trained.mode()[0]).mean())
    assert (first["versus_baseline"], first["versus_quoted"]) == ("better", "undecided")
    by_class = evaluation.calibration[:3]
    assert by_class["predicted"].tolist() == approx(probabilities.mean(axis=0))
    assert by_class["actual"].tolist() == approx(one_hot.mean(axis=0))
    assert evaluation.rows["id"].tolist() == LATER["id"].tolist()


def test_standard_errors_equal_those_of_the_bootstrap(evaluation):
    rows = evaluation.rows
    actual, predicted = (pd.get_dummies(rows[c]).to_numpy() for c in ("label", "prediction"))
    probabilities = rows.filter(like="probability_").to_numpy()
    resamples = np.random.default_rng(0).integers(300, size=(400, 300))
    y, guess, ranks = actual[resamples], predicted[resamples], probabilities[resamples]
    f1 = 2 * (y & guess).sum(axis=1) / (y.sum(axis=1) + guess.sum(axis=1))
    n = y.sum(axis=1)
    auc = ((stats.rankdata(ranks, axis=1) * y).sum(axis=1) - n * (n + 1) / 2) / (n * (300 - n))
    errors = scores(evaluation, "standard_error")[["macro_f1", "roc_auc"]]
    assert errors.tolist() == approx([f1.mean(axis=1).std(), auc.mean(axis=1).std()], rel=0.12)


def test_the_quoted_score_is_that_of_the_report(model, evaluation, tmp_path):
    model.report(tmp_path / "report.html")
    text = Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    first = evaluation.scores.iloc[0]
    assert first["quoted"] == model.leaderboard["expected"][0]
    assert f"{100 * first['quoted']:.1f} % ± {200 * first['quoted_error']:.1f}" in text


def test_labels_do_not_reach_the_predictions_and_an_unseen_one_is_an_error(model, evaluation):
    labels = LATER["tier"].sample(frac=1, random_state=0).to_numpy(object)
    labels[:10], labels[10:15] = "new tier", None
    other = model.evaluate(LATER.assign(tier=labels), LATER_EDGES)
    before = evaluation.rows.drop(range(10, 15)).reset_index(drop=True)
    pd.testing.assert_frame_equal(other.rows.drop(columns="label"), before.drop(columns="label"))
    is_right = other.rows["prediction"] == other.rows["label"]
    assert (other.rows["label"][0], scores(other)["accuracy"]) == ("new tier", is_right.mean())
    assert "clearly worse than the quoted" in repr(other)
    assert "without a label are left out: 5" in repr(other)


def test_learned_rows_and_their_copies_are_left_out(model, refitted):
    splits = model.predictions.set_index("id")["split"]
    copies = NODES[splits[NODES["id"]].to_numpy() == "train"][:20].eval("id = id + 5000")
    evaluation = model.evaluate(pd.concat([NODES, LATER, copies]), LATER_EDGES)
    rows = evaluation.rows.set_index("id")
    assert rows["used_in"][splits.index].tolist() == splits.replace("train", "training").tolist()
    assert (rows["used_in"][copies["id"]] == "copy").all()
    accuracy = (rows["prediction"] == rows["label"]).groupby(rows["learned"]).mean()
    first = evaluation.scores.iloc[0]
    assert [first["value"], first["learned"]] == approx(accuracy.tolist())
    assert first["rows"] == 300 + (splits == "test").sum()
    assert f"leave out {rows['learned'].sum()} rows" in repr(evaluation)

    in_sample = refitted.evaluate(NODES)
    assert in_sample.rows["learned"].all()
    assert in_sample.scores["value"].isna().all()
    assert "There is no score" in repr(in_sample)
    # Another graph may use the same ids.
    assert not refitted.evaluate(LATER.eval("id = id - 1000"), join=False).rows["learned"].any()


def test_a_featureless_graph_is_recognised_by_its_edges_without_a_join():
    nodes = {"path": NODES[["id", "tier"]], "label": "tier"}
    model = fit({"nodes": nodes, "edges": {"path": EDGES}}, TREES | {"spectral": 0})
    rows = model.evaluate(nodes["path"], EDGES, join=False).rows
    assert rows["learned"].tolist() == (model.predictions["split"] != "test").tolist()
    others = EDGES.assign(target=EDGES["target"].to_numpy()[::-1])
    assert not model.evaluate(nodes["path"], others, join=False).rows["learned"].any()


def test_a_repeated_id_is_scored_once(model):
    assert len(model.evaluate(LATER, LATER_EDGES, ids=[1000, 1001, 1000]).rows) == 2


def test_two_models_are_compared_on_the_rows_that_neither_has_learned(model, refitted):
    evaluation = model.evaluate(pd.concat([NODES, LATER]), LATER_EDGES, against=refitted)
    rows = evaluation.rows.query("not learned")
    own, other = ((rows[c] == rows["label"]) * 1.0 for c in ("prediction", "other_prediction"))
    assert rows["id"].tolist() == LATER["id"].tolist()
    first = evaluation.scores.iloc[0]
    interval = stats.ttest_rel(own, other).confidence_interval()
    assert (first["difference_lower"], first["difference_upper"]) == approx(interval)
    assert set(evaluation.scores["versus_other"]) == {"better"}
    assert "clearly worse than the other" in repr(
        refitted.evaluate(LATER, LATER_EDGES, against=model)
    )
    for count, against in ((300, model), (4, refitted)):
        evaluation = model.evaluate(*first_rows(count), against=against)
        assert set(evaluation.scores["versus_other"]) == {"undecided"}


def test_drift_is_named_by_column(model, evaluation):
    assert set(evaluation.drift["verdict"]) == {"stable"}
    changed = LATER.assign(amount=2 * LATER["amount"], x=LATER["x"].mask(LATER.index < 60))
    changed.loc[:59, "region"] = "east"
    drift = model.evaluate(changed, LATER_EDGES[::4]).drift.set_index("column")
    assert drift["verdict"].to_dict() == dict.fromkeys([*FEATURES, "(degree)"], "drift")
    distance = stats.ks_2samp(NODES["amount"], changed["amount"]).statistic
    expected = [distance, changed["amount"].median(), NODES["amount"].median()]
    measured = drift.loc["amount", ["distance", "median", "training_median"]].tolist()
    assert measured == approx(expected, rel=1e-4)
    assert (drift["missing"]["x"], drift["unseen"]["region"]) == approx((0.2, 0.2))
    assert "'east'" in drift["change"]["region"]
    for count in (1, 2, 5, 10, 20):
        assert "drift" not in set(model.evaluate(*first_rows(count)).drift["verdict"])


def test_an_update_changes_neither_the_reference_nor_the_learned_rows(model, caplog):
    cents = LATER.eval("amount = 100 * amount")
    updated = model.update(cents, LATER_EDGES)
    assert "column 'amount'" in caplog.text
    before, after = (m.evaluate(pd.concat([NODES, cents]), LATER_EDGES) for m in (model, updated))
    assert after.rows["learned"].tolist() == before.rows["learned"].tolist()
    pd.testing.assert_frame_equal(after.drift, before.drift)
    assert after.drift.loc[0, ["column", "verdict"]].tolist() == ["amount", "drift"]


def test_regression_on_a_logarithm():
    model = fit_people("spend", {"logarithm": True})
    evaluation = model.evaluate(
        LATER.rename(columns={"spend": "paid"}), LATER_EDGES, label="paid", coverage=0.8
    )
    rows, values = evaluation.rows, scores(evaluation)
    pair = LATER["spend"], rows["prediction"]
    assert values["plain_r2"] == approx(metrics.r2_score(*pair))
    assert values["coverage"] == approx(pair[0].between(rows["lower"], rows["upper"]).mean())
    assert "coverage of the 80 % intervals" in repr(evaluation)
    assert values["mae"] == approx(metrics.mean_absolute_error(*pair))
    assert values["rmse"] == approx(metrics.root_mean_squared_error(*pair))
    assert evaluation.calibration.loc[0, ["actual", "predicted"]].tolist() == approx(
        [part.mean() for part in pair]
    )
    # The test rows are fresh, so they reproduce the quoted scores.
    again = model.evaluate(NODES).scores
    # They calibrated the intervals, so they are no evidence of coverage.
    assert "coverage" not in again["metric"].tolist()
    both = model.evaluate(pd.concat([NODES, LATER]), LATER_EDGES)
    later = both.rows.query("id >= 1000")
    is_covered = later["label"].between(later["lower"], later["upper"])
    assert [scores(both, c)["coverage"] for c in ("value", "rows")] == [is_covered.mean(), 300]
    again = again.dropna(subset="quoted")
    assert again["metric"].tolist() == ["log_r2", "plain_r2", "mae"]
    assert again["value"].tolist() == approx(again["quoted"].tolist(), rel=1e-4)


def test_several_labels_per_row():
    later = LATER.assign(tags=LATER["tags"].mask(LATER.index < 9, "a|c"))
    evaluation = fit_people("tags", {"separator": "|"}).evaluate(later, LATER_EDGES)
    binarise = MultiLabelBinarizer(classes=["a", "b", "c"]).fit_transform
    columns = later["tags"], evaluation.rows["prediction"]
    pair = [binarise(column.str.findall(r"\w")) for column in columns]
    assert scores(evaluation)[["micro_f1", "macro_f1", "accuracy"]].tolist() == approx(
        [
            metrics.f1_score(*pair, average="micro"),
            metrics.f1_score(*pair, average="macro", zero_division=0),
            metrics.accuracy_score(*pair),
        ]
    )


def test_a_later_edge_of_a_learned_pair_is_fresh():
    random = np.random.default_rng(0)
    payments = pd.DataFrame(random.integers(20, size=(600, 2)), columns=["source", "target"])
    payments["sent"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600), "D")
    payments["amount"] = random.lognormal(size=600).round(2)
    payments["state"] = np.where(payments["amount"] > random.lognormal(size=600), "late", "paid")
    edges = {"path": payments[:400], "label": "state", "positive": ["late"], "time": "sent"}
    edges |= {"source": "source", "target": "target", "features": ["amount"]}
    model = fit({"edges": edges, "history": "static"}, task="edge")
    expected = ["training"] * 320 + ["validation"] * 40 + ["test"] * 40 + ["none"] * 200
    for keys in ({"join": False}, {"join": False, "edges": payments[:400]}, {}):
        evaluation = model.evaluate(pairs=payments, **keys)
        assert evaluation.rows["used_in"].fillna("none").tolist() == expected
    is_late = payments["state"][360:] == "late"
    auc = metrics.roc_auc_score(is_late, evaluation.rows["probability_1"][360:])
    assert scores(evaluation)["roc_auc"] == approx(auc)
    assert evaluation.drift["column"].tolist() == ["amount"]


def test_a_graph_is_learned_only_if_its_content_is_too():
    names = ("atoms", "bonds", "molecules")
    atoms, bonds, molecules = (pd.read_csv(EXAMPLE / f"{name}.csv") for name in names)
    molecules = molecules.fillna("no")
    old = [table[table["molecule"] <= "M080"] for table in (atoms, bonds, molecules)]
    entry = {
        "nodes": {"path": old[0], "id": "atom", "graph": "molecule"},
        "edges": {"path": old[1], "graph": "molecule", "source": "from", "target": "to"},
        "graphs": {"path": old[2], "id": "molecule", "label": "active"},
    }
    model = fit(entry, "gin", "graph", training={"epochs": 3})
    evaluation = model.evaluate(atoms, bonds, graphs=molecules[::-1])
    rows = evaluation.rows
    assert rows["label"].tolist() == molecules["active"].tolist()
    assert rows["learned"].tolist() == [*(model.predictions["split"] != "test"), *[False] * 40]
    fresh = rows.query("not learned")
    assert scores(evaluation)["accuracy"] == approx((fresh["label"] == fresh["prediction"]).mean())
    changed = model.evaluate(old[0].assign(element="Se"), old[1], graphs=old[2])
    assert not changed.rows["learned"].any()
    assert changed.drift.loc[0, ["column", "verdict"]].tolist() == ["element", "drift"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": LATER.drop(columns="tier")}, "no column 'tier' of labels"),
        ({"nodes": LATER.assign(tier=None)}, "None of the predicted rows has a label"),
        ({"nodes": LATER, "label": "region"}, "is an input of the model"),
        ({}, "with their labels as `nodes`"),
        ({"nodes": LATER, "against": TESTS / "format-2/model-link.h5"}, "for the task 'link'"),
        ({"nodes": LATER, "against": 3}, "`against` must be a path"),
    ],
)
def test_bad_input_is_refused(model, arguments, message):
    with pytest.raises(GraphmillError, match=message):
        model.evaluate(**{"edges": LATER_EDGES} | arguments)


def test_the_command_writes_tables_and_a_page(model, refitted, folder):
    model.save("model.h5")
    refitted.save("other.h5")
    later = LATER.assign(region=LATER["region"].replace("west", "<script>=1"))
    later.to_csv("nodes.csv", index=False)
    LATER_EDGES.to_csv("edges.csv", index=False)
    words = ["evaluate", "model.h5", "--nodes", "nodes.csv", "--edges", "edges.csv"]
    words += ["--against", "other.h5", "--out"]
    expected = model.evaluate(later, LATER_EDGES, against=refitted)
    assert repr(expected) in command(*words, "may.html")
    pd.testing.assert_frame_equal(
        pd.read_csv("may.csv").select_dtypes("number"), expected.scores.select_dtypes("number")
    )
    assert len(pd.read_csv("may-rows.csv")) == 300
    assert pd.read_csv("may-drift.csv")["column"].tolist() == expected.drift["column"].tolist()
    page = Page(Path("may.html").read_text(encoding="utf-8"))
    assert ("'<script>=1'" in page.text, page.tags.count("script")) == (True, 1)
    assert page.links == ["data:,"]

    command(*words, "may")
    expected.report("may.html")
    assert "would replace the input" in command(*words, "nodes.csv", succeeds=False)
    Path("june-rows.csv").write_text("mine")
    assert "is not from an evaluation" in command(*words, "june", succeeds=False)
    with pytest.raises(GraphmillError, match="is not from an evaluation"):
        expected.report("june-rows.csv")
    assert [path.read_text() for path in Path().glob("june*")] == ["mine"]


def test_models_of_earlier_formats():
    nodes, edges = (pd.read_csv(TESTS / f"format-1/{name}.csv") for name in ("nodes", "edges"))
    model = graphmill.load(TESTS / "format-2/model-python.h5")
    evaluation = model.evaluate(nodes, edges, label="group")
    is_trained = (model.predictions["split"] == "train").tolist()
    assert (evaluation.rows["used_in"] == "training").tolist() == is_trained
    assert evaluation.scores["quoted"][0] == model.leaderboard["expected"][0]
    atoms, bonds, graphs = (TESTS / f"format-1/{n}.csv" for n in ("atoms", "bonds", "molecules"))
    for version, n_learned in ((1, 0), (2, 20)):
        model = graphmill.load(TESTS / f"format-{version}/model-graph.h5")
        rows = model.evaluate(atoms, bonds, graphs=graphs, label="active").rows.to_pandas()
        assert rows["label"].tolist() == pd.read_csv(graphs)["active"].tolist()
        assert rows["learned"].sum() == n_learned
    oldest = graphmill.load(TESTS / "format-1/model.h5").evaluate(nodes, edges, label="group")
    assert re.search("On 60 fresh rows.*no quoted score.*none can be", repr(oldest), re.S)
