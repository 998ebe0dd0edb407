"""Leaks in the tables of a static graph are excluded by default, and honest columns are not."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.exports import fit_trees, init, inputs_of, quoted, random_edges

import graphmill

pytestmark = pytest.mark.usefixtures("folder")


def noise_rows(n, n_columns=5, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(n, n_columns)).round(3)).add_prefix("x")
    return rows.assign(label=random.choice(["no", "yes"], n))


def graph_of(rows):
    nodes = rows.reset_index(drop=True).rename_axis("id").reset_index()
    return {"nodes": nodes, "edges": random_edges(len(nodes), 3 * len(nodes))}


@pytest.mark.slow
@pytest.mark.parametrize("split", ["random", "folds", "column"])
def test_duplicates_stay_in_one_part_of_the_split(split):
    tables = graph_of(pd.concat([noise_rows(400, 40)] * 3))
    if split == "column":
        parts = ["train", "train", "train", "validation", "test"]
        tables["nodes"]["part"] = np.random.default_rng(0).choice(parts, 1200)
    output, entry = init(tables, "--label", "label", *["--folds", "3"] * (split == "folds"))
    model = fit_trees(entry)
    assert quoted(model) == pytest.approx(50, abs=13)
    rows = model.predictions.to_pandas().dropna(subset="split")
    assert rows.groupby(rows.id.astype(int) % 400).split.nunique().max() == 1
    assert "800 labelled rows duplicate others. None is in another part of the split than" in output


@pytest.mark.slow
@pytest.mark.parametrize(("name", "step"), [("position", 1), ("record_id", 7)])
def test_an_identifier_of_rows_sorted_by_label_is_no_default_feature(name, step):
    tables = graph_of(noise_rows(600).sort_values("label"))
    tables["nodes"][name] = step * tables["nodes"].id
    tables["nodes"]["id"] = np.random.default_rng(0).permutation(600)
    entry = init(tables, "--label", "label", "--id", "id")[1]
    del entry["nodes"]["features"]
    assert quoted(fit_trees(entry)) == pytest.approx(50, abs=15)


def test_copies_may_differ_in_one_column():
    rows = pd.concat([noise_rows(400)] * 3).assign(received=np.random.default_rng(1).random(1200))
    assert "800 labelled rows duplicate others" in init(graph_of(rows), "--label", "label")[0]


def test_a_number_whose_threshold_defines_the_label_survives():
    rows = noise_rows(600)
    rows["label"] = np.where(rows.x0 > 0, "yes", "no")
    assert "leaks" not in init(graph_of(rows), "--label", "label")[1]


def test_an_oversampled_class_counts_as_duplicates():
    rows = noise_rows(2000).assign(label=["yes"] * 20 + ["no"] * 1980)
    output, _ = init(graph_of(pd.concat([rows, rows[:20], rows[:20]])), "--label", "label")
    assert "40 labelled rows duplicate others" in output


@pytest.mark.slow
def test_rows_that_are_equal_by_chance_are_no_duplicates():
    stores = np.random.default_rng(0).integers(200, size=1000)
    rows = pd.DataFrame({"store": [f"s{n}" for n in stores], "label": stores % 2})
    output, entry = init(graph_of(rows), "--label", "label")
    assert "duplicate" not in output
    assert inputs_of(entry) == {"node", "node.store"}


@pytest.mark.slow
def test_duplicate_graphs_stay_in_one_part_of_the_split():
    random = np.random.default_rng(0)
    atoms = pd.DataFrame({"graph": np.repeat(np.arange(180), 4), "id": np.arange(720)})
    atoms["charge"] = np.tile(random.normal(size=240).round(2), 3)
    bonds = pd.DataFrame({"source": atoms.id, "target": atoms.id + 1})[atoms.id % 4 < 3]
    labels = pd.DataFrame(
        {"graph": np.arange(180), "label": np.tile(random.integers(2, size=60), 3)}
    )
    labels.to_csv("graphs.csv", index=False)
    _, entry = init({"nodes": atoms, "edges": bonds}, "--graphs", "graphs.csv", "--label", "label")
    rows = fit_trees(entry).predictions.to_pandas()
    assert rows.groupby(rows.id.astype(int) % 60).split.nunique().max() == 1


@pytest.mark.slow
@pytest.mark.parametrize("default", [None, "none given"])
def test_a_column_that_the_unlabelled_rows_lack_is_excluded(default):
    rows = noise_rows(1500)
    is_filled = (rows.label == "yes") & (rows.index % 10 > 0) & (rows.index < 1200)
    rows["cancel_reason"] = np.where(is_filled, np.where(rows.x0 > 0, "price", "moved"), default)
    rows.loc[1200:, "label"] = None
    output, entry = init(graph_of(rows), "--label", "label")
    assert quoted(fit_trees(entry)) == pytest.approx(50, abs=10)
    assert "100% of the rows to predict" in output


def test_a_predictive_column_with_other_values_in_the_unlabelled_rows_is_excluded():
    rows = noise_rows(1500)
    rows["days_open"] = rows.x0 + 3 * (rows.label == "yes") - 10 * (rows.index >= 1200)
    rows["x1"] += 10 * (rows.index >= 1200)
    rows.loc[1200:, "label"] = None
    features = inputs_of(init(graph_of(rows), "--label", "label")[1])
    assert "node.days_open" not in features
    assert "node.x1" in features


@pytest.mark.slow
def test_a_copy_of_the_label_is_excluded_unless_the_rows_to_predict_have_it():
    rows = noise_rows(600)
    rows["code"] = rows.label.map({"no": "N", "yes": "Y1"})
    assert "node.code" not in inputs_of(init(graph_of(rows), "--label", "label")[1])
    rows.loc[500:, "label"] = None
    model = fit_trees(init(graph_of(rows), "--label", "label")[1])
    assert quoted(model) == 100
    model.report("report.html")
    assert "were known at prediction time: node.code" in Path("report.html").read_text()


@pytest.mark.parametrize("direction", ["--undirected", "--directed"])
def test_a_degree_is_excluded_where_edges_are_held_out(direction):
    random = np.random.default_rng(0)
    popularity = random.lognormal(0, 1, 1000)
    pairs = random.choice(1000, (5000, 2), p=popularity / popularity.sum())
    edges = pd.DataFrame(pairs, columns=["source", "target"]).query("source != target")
    counted = edges.target if direction == "--directed" else edges.stack()
    nodes = pd.DataFrame({"id": np.arange(1000), "popularity": popularity.round(3)})
    nodes["followers"] = np.bincount(counted, minlength=1000)
    tables = {"nodes": nodes, "edges": edges}
    assert inputs_of(init(tables, "--task", "link", direction)[1]) == {"node", "node.popularity"}
    tables["nodes"]["label"] = random.choice(["a", "b"], 1000)
    assert "node.followers" in inputs_of(init(tables, "--label", "label", direction)[1])


def test_a_degree_over_several_relations_is_excluded():
    edges = random_edges(500, 4000)
    nodes = pd.DataFrame({"id": np.arange(500), "links": np.bincount(edges.stack(), minlength=500)})
    edges["relation"] = np.random.default_rng(1).choice(list("abcd"), len(edges))
    assert inputs_of(init({"nodes": nodes, "edges": edges}, "--task", "link")[1]) == {"node"}


def test_a_mean_of_held_out_edge_labels_is_excluded():
    random = np.random.default_rng(0)
    quality = random.normal(size=400)
    edges = pd.DataFrame(
        {"user": random.integers(500, size=4000), "film": random.integers(400, size=4000)}
    )
    edges["stars"] = (quality[edges.film] + random.normal(size=4000)).round(2)
    films = pd.DataFrame({"film": np.arange(400), "critics": quality.round(2)})
    films["mean_stars"] = edges.groupby("film").stars.mean().round(2)
    _, entry = init({"nodes": films, "edges": edges}, "--task", "edge", "--label", "stars")
    assert inputs_of(entry) == {"film", "film.critics"}


def test_a_saved_graph_is_audited_for_the_task_that_a_study_gives_it():
    tables = graph_of(noise_rows(500))
    nodes = tables["nodes"].assign(degree=np.bincount(tables["edges"].stack(), minlength=500))
    graphmill.save_graph("saved.h5", tables["edges"], nodes, label="label")
    with pytest.raises(graphmill.GraphmillError, match=r"node\.degree follows the number"):
        fit_trees({"graph": "saved.h5", "task": "link"})
