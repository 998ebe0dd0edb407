"""Every row of an edge table counts, with its direction, its time, its label and its features."""

import gzip
import html
import io
import re
from contextlib import chdir
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score
from support.commands import graphmill

from graphmill import GraphmillError, save_graph

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("events")]

ENDS = {"source": "source", "target": "target"}


def pairs(count, nodes, seed):
    ends = np.random.default_rng(seed).integers(nodes, size=(count, 2))
    return pd.DataFrame(ends, columns=["source", "target"])


def tables():
    random = np.random.default_rng(0)
    payments = pairs(3000, 40, 1).assign(amount=random.permutation(3000))
    payments["kind"] = np.where(payments.amount < 313, "fraud", "ok")
    follows = pairs(1500, 60, 2).query("source != target")
    follows["kind"] = np.where(follows.target % 2, "odd", "even")
    timed = pairs(2000, 30, 3).assign(stars=random.integers(1, 6, 2000), amount=1)
    timed["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(2000) // 2, "D")
    # Only the first 20 nodes are ever followed.
    fans = pairs(900, 100, 4).assign(target=lambda table: table.target % 20).query("source >= 20")
    # Communities of 12, which make links easy to tell from other pairs.
    sparse = pairs(2400, 480, 5)
    sparse["target"] = sparse.source // 12 * 12 + sparse.target % 12
    # Readers take the books of one of four shelves. Reader 0 goes back to their first book.
    loans = pairs(800, 80, 6).query("source > 0")
    loans["target"] = loans.source % 4 * 10 + loans.target % 10
    loans = pd.concat([loans, pd.DataFrame({"source": 0, "target": [1, 37, 1]})])
    people = pd.DataFrame({"id": range(30), "x": random.normal(size=30), "label": [*"ab"] * 15})
    return {
        "payments": payments,
        "follows": follows,
        "timed": timed,
        "inflated": timed.assign(amount=np.where(np.arange(2000) >= 1800, 1000, 1)),
        "fans": fans,
        "sparse": sparse.query("source != target"),
        "loans": loans.assign(moment=range(len(loans))),
        "people": people,
    }


TABLES = tables()


def run(name, datasets, models, **training):
    experiments = [
        {"datasets": [dataset], "models": [models.get(dataset, "sage")], "training": training}
        for dataset in datasets
    ]
    study = {"seeds": models.get("seeds", 1), "datasets": datasets, "experiments": experiments}
    Path(f"{name}.yaml").write_text(yaml.safe_dump(study, sort_keys=False), encoding="utf-8")
    graphmill("run", f"{name}.yaml")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    def edges(name, **keys):
        return {"edges": {"path": f"{name}.csv", **ENDS, **keys}}

    rated = {"label": "stars", "time": "day", "weight": "amount", "directed": True}
    bipartite = {"source_type": "reader", "target_type": "book", "time": "moment"}
    datasets = {
        "payments": edges("payments", label="kind", features=["amount"]) | {"metric": "roc_auc"},
        "ratings": edges("timed", label="stars") | {"metric": "r2"},
        "follows": edges("follows", label="kind", directed=True),
        "timed": edges("timed", **rated) | {"metric": "r2"},
        "inflated": edges("inflated", **rated) | {"metric": "r2"},
        "fans": edges("fans", directed=True),
        "sparse": edges("sparse"),
        "loans": edges("loans", **bipartite) | {"task": "recommend"},
        "people": edges("timed", time="day") | {"nodes": {"path": "people.csv", "label": "label"}},
    }
    with chdir(folder := tmp_path_factory.mktemp("events")):
        for name, table in TABLES.items():
            table.to_csv(f"{name}.csv", index=False)
        run("study", datasets, {"loans": "item_knn"}, epochs=100)
    return folder


@pytest.fixture
def study(trained, monkeypatch):
    monkeypatch.chdir(trained)


def predictions(dataset, study="study"):
    return pd.read_csv(f"reports/{study}/{dataset}/predictions.csv")


def scored(dataset, table):
    table.to_csv("pairs.csv", index=False)
    graphmill(
        "predict", f"reports/study/{dataset}/model.h5", "--pairs", "pairs.csv", "--out", "s.csv"
    )
    return pd.read_csv("s.csv")


def page(study="study"):
    markup = Path(f"reports/{study}/index.html").read_text(encoding="utf-8")
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", markup)).split())


def test_every_transaction_is_an_example_with_its_own_label_and_features(study):
    table, payments = predictions("payments"), TABLES["payments"]
    assert len(table) == 3000
    assert (payments.source == payments.target).any()
    assert table[["source", "target"]].equals(payments[["source", "target"]])
    assert table.row.tolist() == list(range(2, 3002))
    tested = table.split == "test"
    assert roc_auc_score(payments.kind[tested] == "fraud", table.probability_fraud[tested]) > 0.97
    pair = [table[["source", "target"]].min(axis=1), table[["source", "target"]].max(axis=1)]
    assert (table.groupby(pair).split.nunique() == 1).all()


def test_a_pair_is_scored_with_its_features_or_without(study):
    asked = pd.DataFrame({"source": 1, "target": 2, "amount": [10, 2500]})
    assert scored("payments", asked).prediction.tolist() == ["fraud", "ok"]
    assert len(scored("payments", asked.drop(columns="amount"))) == 2


def test_repeated_ratings_are_predicted_at_their_mean(study):
    assert predictions("ratings").prediction.mean() == pytest.approx(3, abs=0.15)


def test_a_label_that_follows_the_target_is_learned(study):
    table = predictions("follows").query("split == 'test'")
    assert (table.prediction == np.where(table.target % 2, "odd", "even")).mean() > 0.97


def test_a_directed_link_is_likelier_than_its_reverse(study):
    fans = TABLES["fans"]
    backwards = fans.rename(columns={"source": "target", "target": "source"})
    assert (scored("fans", fans).score > scored("fans", backwards).score).mean() > 0.97


def test_the_parts_of_a_split_by_time_follow_each_other(study):
    table = predictions("timed")
    assert len(table) == 2000
    periods = TABLES["timed"].day.groupby(table.split).agg(["min", "max"])
    periods = periods.loc[["train", "validation", "test"]]
    assert (periods["max"][:2].to_numpy() < periods["min"][1:].to_numpy()).all()
    for first, last in periods.itertuples(index=False):
        assert f"{first.date()} to {last.date()}" in page()


def test_later_rows_of_a_pair_do_not_reach_its_weight(study):
    plain, inflated = (predictions(name).prediction for name in ("timed", "inflated"))
    assert plain.equals(inflated)


def test_the_report_says_when_later_edges_were_in_view(study):
    assert page().count("Later edges were in view") == 1


def test_the_latest_item_may_be_one_that_came_before(study):
    printed = graphmill("recommend", "reports/study/loans/model.h5", "--user", "0", "-k", "5")
    items = pd.read_csv(io.StringIO(printed))["item"]
    assert set(items) < {0, *range(2, 10)}


def test_uniform_pairs_average_the_density(study):
    links = {frozenset(pair) for pair in TABLES["sparse"].itertuples(index=False)}
    density = len(links) / (480 * 479 / 2)
    table = scored("sparse", pairs(100_000, 480, 7).query("source != target"))
    assert table.probability.mean() == pytest.approx(density, rel=0.1)


def weights(rows, **keys):
    """Of a–b and a–c, in a saved graph."""
    edges = pd.DataFrame([row.split(",") for row in rows.split()], columns=["from", "to", "w"])
    nodes = pd.DataFrame({"id": [*"abc"], "label": [*"xyx"]})
    save_graph("graph.h5", edges, nodes, label="label", **keys)
    with h5py.File("graph.h5") as file:
        relation = file["relations/0"]
        return relation["weights"][:2].tolist() if "weights" in relation else None


@pytest.mark.parametrize(
    ("rows", "keys", "expected"),
    [
        ("a,b,10 a,b,10 a,b,10 a,c,20", {"weight": "w"}, [30, 20]),
        ("a,b,10 a,b,5 b,a,15 a,c,20 c,a,1", {"weight": "w"}, [15, 21]),
        ("a,b,10 b,a,10 a,c,20", {"weight": "w", "repeats": "sum"}, [20, 20]),
        ("a,b,10 a,b,40 b,a,10 a,c,7", {"weight": "w", "repeats": "mean"}, [20, 7]),
        ("a,b,10 a,b,40 b,a,20 a,c,7", {"weight": "w", "repeats": "last"}, [20, 7]),
        ("a,b,10 a,b,40 b,a,20 a,c,7", {"weight": "w", "repeats": "max"}, [40, 7]),
        ("a,b,1 a,b,1 a,b,1 a,c,1", {"repeats": "sum"}, [3, 1]),
        ("a,b,1 a,b,1 a,b,1 a,c,1", {}, None),
    ],
)
def test_repeated_rows_merge(folder, rows, keys, expected):
    assert weights(rows, **keys) == expected


def test_weights_that_would_overflow_are_refused(folder):
    with pytest.raises(GraphmillError, match="column 'w'"):
        weights("a,b,3e38 a,c,3e38", weight="w")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_an_id_written_as_a_float_is_the_same_node(folder, suffix):
    nodes = pd.DataFrame({"id": range(60), "x": np.sin(range(60)), "label": [*"ab"] * 30})
    nodes.to_csv("nodes.csv", index=False)
    ring = pd.DataFrame({"source": range(60), "target": np.roll(range(60), 1)}).astype(float)
    getattr(ring, f"to_{suffix[1:]}")(f"edges{suffix}", index=False)
    assert re.search(
        r"Edges: +60\b", graphmill("init", "nodes.csv", f"edges{suffix}", "--label", "label")
    )


def test_an_id_in_full_width_digits_is_the_same_node(folder):
    rows = "".join(f"{n},{(n + 1) % 60}\n" for n in range(60)) + "\N{FULLWIDTH DIGIT SEVEN},30\n"
    Path("edges.csv").write_text(f"source,target\n{rows}")
    assert re.search(r"Nodes: +60\b", graphmill("init", "edges.csv", "--task", "link"))


def test_dropping_most_edges_is_refused(folder):
    Path("nodes.csv").write_text("id,label\n" + "".join(f"{n:03},{n % 2}\n" for n in range(60)))
    Path("edges.csv").write_text("source,target\n" + "".join(f"{n},{n + 1}\n" for n in range(59)))
    arguments = ("nodes.csv", "edges.csv", "--label", "label", "--unknown-nodes", "drop")
    assert "too many to drop" in graphmill("init", *arguments, succeeds=False)


def test_each_inductive_split_fits_its_own_encoders(folder):
    random = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(200), "x": random.normal(size=200)})
    nodes["y"] = nodes.x + random.normal(size=200)
    pairs(300, 200, 0).to_csv("edges.csv", index=False)
    dataset = {"nodes": {"path": "nodes.csv", "label": "y"}, "edges": {"path": "edges.csv"}}
    dataset |= {"inductive": True, "split": {"count": 2}, "metric": "r2"}

    def second_validation_score():
        nodes.to_csv("nodes.csv", index=False)
        run("study", {"own": dataset}, {"own": "mlp", "seeds": 2}, epochs=10)
        return pd.read_csv("reports/study/results.csv").query("model == 'mlp'").validation.iloc[1]

    before = second_validation_score()
    with h5py.File(next(Path("data/artifacts").glob("*/split/*.h5"))) as split:
        tested = split["roles"][1] == 3
    nodes.loc[tested, "x"] += 2
    assert second_validation_score() == before


def test_bitcoin_otc_runs_as_a_users_own_file(folder, mirror):
    path = Path(mirror, "Starkiller13/LFN_project/data/soc-sign-bitcoinotc.csv.gz")
    columns = {"source": "1", "target": "2", "label": "3", "time": "4"}
    edges = {"path": str(path), "header": False, "directed": True, **columns}
    run("otc", {"otc": {"edges": edges, "task": "edge", "metric": "r2"}}, {}, epochs=5)
    with gzip.open(path) as file:
        ratings = pd.read_csv(file, names=["source", "target", "rating", "time"])
    table = predictions("otc", "otc")
    assert len(table) == 35_592
    assert table[["source", "target"]].equals(ratings[["source", "target"]])
    periods = pd.to_datetime(ratings.time, unit="s").groupby(table.split).agg(["min", "max"])
    periods = periods.loc[["train", "validation", "test"]]
    assert (periods["max"][:2].to_numpy() < periods["min"][1:].to_numpy()).all()
    for first, last in periods.itertuples(index=False):
        assert re.search(rf"{first.date()} [\d:]+ to {last.date()}", page("otc"))
