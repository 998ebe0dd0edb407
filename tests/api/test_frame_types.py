"""A frame's own types are kept, and no signal is dropped without a word."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import compute, parquet
from support.commands import graphmill as command

import graphmill

N = 600
RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(60, size=N)
IS_POSITIVE = RANDOM.permutation(60)[CODES] % 2
EDGES = pd.DataFrame(RANDOM.integers(N, size=(N, 2)), columns=["source", "target"])


@pytest.fixture(autouse=True)
def _edge_file(folder):
    EDGES.to_csv("edges.csv", index=False)


def frame(x, y=IS_POSITIVE):
    return pd.DataFrame({"id": range(N), "x": x, "y": y})


def trees(nodes, edges=EDGES, **keys):
    dataset = {"nodes": {"path": nodes, "label": "y", **keys}, "edges": {"path": edges}}
    experiment = {"datasets": ["d"], "models": ["trees"]}
    study = {"seeds": 1, "datasets": {"d": dataset}, "experiments": [experiment]}
    return graphmill.fit(study=study, progress=False)


def edges_of(new):
    return pd.DataFrame({"source": new.id, "target": 0})


def init(path):
    return command("init", path, "edges.csv", "--label", "y", "--force")


@pytest.mark.parametrize("writer", ["pandas", "feather", "polars", "arrow"])
def test_a_files_categories_of_whole_numbers_are_categories_and_classes(writer):
    nodes = frame(CODES, 10 * (np.arange(N) % 30)).astype({"x": "category", "y": "category"})
    path = "nodes.feather" if writer == "feather" else "nodes.parquet"
    if writer == "polars":
        texts = pl.DataFrame({name: np.array(nodes[name], str) for name in nodes})
        texts.cast({"x": pl.Categorical, "y": pl.Enum(texts["y"].unique())}).write_parquet(path)
    elif writer == "arrow":
        parquet.write_table(pa.Table.from_pandas(nodes).replace_schema_metadata(), path)
    else:
        (nodes.to_feather if writer == "feather" else nodes.to_parquet)(path)
    printed = init(path)
    assert "x (category)" in printed
    assert "classification with 30 classes" in printed


@pytest.mark.parametrize("frequency", ["Y", "Q", "Q-MAR", "M", "W", "D", "h"])
def test_a_period_is_a_date(frequency):
    periods = pd.period_range("1990", periods=60, freq=frequency)
    frame(periods[CODES], np.arange(N) % 2).to_parquet("nodes.parquet")
    assert "x (date)" in init("nodes.parquet")


@pytest.mark.slow
def test_a_model_treats_a_frames_categories_as_such():
    model = trees(frame(pd.Categorical(CODES % 4 * 10), pd.Categorical(CODES % 4 // 2)))
    # As numbers, -1 and 31 would be predicted like 0 and 30. As categories both are unknown.
    new = pd.DataFrame({"id": ["a", "b", "c", "d"], "x": [0, 30, -1, 31]})
    scores = model.predict(new, edges_of(new))["probability_1"].tolist()
    assert scores[0] < 0.1 < 0.9 < scores[1]
    assert scores[2] == scores[3]


@pytest.mark.slow
def test_intervals_are_categories():
    bands = pd.cut(CODES, [-1, 15, 30, 45, 60])
    nodes = frame(bands, bands.codes % 2)
    assert (trees(nodes).predict(nodes)["prediction"] == nodes.y).all()


@pytest.mark.slow
@pytest.mark.parametrize("cell", ["{}", "{}|both"])
def test_frequent_spellings_differ_and_a_rare_one_is_a_misspelling(cell):
    atoms = np.array(["c", "C", "Iron", "Tin", "Lead"])[CODES % 5]
    model = trees(frame(list(map(cell.format, atoms)), CODES % 5 % 3))
    new = pd.DataFrame({"id": list("abcd"), "x": map(cell.format, ["c", "C", "IRON", "iron"])})
    assert model.predict(new, edges_of(new))["prediction"].tolist() == [0, 1, 2, 2]


def test_a_full_vocabulary_says_what_it_cut():
    nodes = pd.DataFrame({"id": range(2200), "x": [f"k{n // 2}" for n in range(2200)]})
    nodes.assign(y=RANDOM.integers(2, size=2200)).to_csv("nodes.csv", index=False)
    assert "the 1000 most frequent terms are features, and 100 rarer" in init("nodes.csv")


@pytest.mark.parametrize("path", ["nodes.csv", "nodes.parquet"])
def test_no_regular_expression_runs_over_a_float_column(path, monkeypatch):
    nodes = frame(CODES + 0.123456, np.arange(N) % 2).assign(z=np.float32(CODES + 0.123456))
    nodes.to_csv(path, index=False) if path.endswith("csv") else nodes.to_parquet(path)
    match, matched = compute.match_substring_regex, []

    def recording(cells, *arguments, **keys):
        if len(cells) > 10:
            matched.extend(cells.to_pylist())
        return match(cells, *arguments, **keys)

    monkeypatch.setattr(compute, "match_substring_regex", recording)
    printed = init(path)
    assert not [cell for cell in matched if ".123" in cell]
    assert "x (number), z (number)" in printed


@pytest.mark.slow
def test_python_names_what_is_left_out_and_gives_each_warning_once(caplog):
    nodes = frame(CODES, np.where(CODES, IS_POSITIVE.astype(str), "NA"))
    nodes = nodes.assign(z=[{"a": 1}] * N)
    edges = pd.concat([EDGES.astype(str), pd.DataFrame([["source", "target"]], columns=[*EDGES])])
    edges.to_csv("edges.csv", index=False)
    with caplog.at_level(logging.WARNING):
        graphmill.fit(nodes, "edges.csv", label="y", time_limit=1, progress=False)
    assert len(set(caplog.messages)) == len(caplog.messages)
    assert "the header is repeated" in caplog.text
    assert "'z' holds nested values" in caplog.text


@pytest.mark.slow
class TestArguments:
    @pytest.fixture(scope="class")
    @staticmethod
    def model():
        return trees(frame(CODES % 2, CODES % 2).assign(x=lambda d: d.x + RANDOM.random(N) * 2))

    def test_whole_floats_and_any_sequence_work(self, model):
        expected = model.explain([3, 4], k=2)
        for ids in (np.array([3.0, 4.0]), pd.Series([3, 4]), iter([3, 4]), pa.array([3, 4])):
            assert model.explain(ids, k=2.0).equals(expected)

    @pytest.mark.parametrize(
        ("call", "named"),
        [
            (lambda model: model.save("."), "it is a folder"),
            (lambda model: model.report("edges.csv/report.html"), "Could not write"),
            (lambda model: model.save(None), "`path`"),
            (lambda model: graphmill.load(model), "`path`"),
            (lambda model: model.explain(3), "`ids`"),
            (lambda model: model.explain([3], k=2.5), "`k`"),
            (lambda model: model.recommend([3], k="many"), "`k`"),
            (lambda model: model.predict(frame(CODES), join=[]), "`join`"),
            (lambda model: graphmill.fit(EDGES, task="link", folder=3), "`folder`"),
            (lambda model: graphmill.fit(study=EDGES), "`study`"),
            (lambda model: graphmill.fit(EDGES, task="link", metric=len), "`metric`"),
            (lambda model: graphmill.fit(EDGES, EDGES, feature_file=[[1], []]), "`feature_file`"),
        ],
    )
    def test_a_wrong_type_is_named(self, model, call, named):
        with pytest.raises(graphmill.GraphmillError, match=named):
            call(model)


@pytest.mark.slow
@pytest.mark.parametrize("in_a_study", [False, True])
def test_an_array_is_a_feature_file(in_a_study):
    matrix = np.c_[IS_POSITIVE, CODES] + np.random.default_rng(0).normal(0, 0.3, (N, 2))
    keys = {"features": [], "feature_file": matrix}
    if in_a_study:
        model = trees(frame(CODES), **keys)
    else:
        model = graphmill.fit(frame(CODES), EDGES, label="y", time_limit=1, progress=False, **keys)
    assert model.leaderboard.test[0] > 0.85


def test_python_names_no_key_that_only_a_study_has():
    tables = {"nodes": frame(CODES), "visits": pd.DataFrame({"node_id": CODES, "n": CODES % 5})}
    with pytest.raises(graphmill.GraphmillError) as error:
        graphmill.fit(tables, any="visits", within="3d", time={"visits": None, "nodes": None})
    assert "`targets`" not in str(error.value)
    with pd.ExcelWriter("book.xlsx") as book:
        for name in "ab":
            EDGES.to_excel(book, sheet_name=name)
    with pytest.raises(graphmill.GraphmillError, match="`edge_sheet='a'`"):
        graphmill.fit("book.xlsx", task="link")


@pytest.mark.slow
def test_a_small_lead_on_a_small_test_set_is_undecided():
    nodes = frame(IS_POSITIVE + np.random.default_rng(1).normal(0, 0.5, N))[:240]
    edges = EDGES[(EDGES < 240).all(axis=1)]
    dataset = {"nodes": {"path": nodes, "label": "y"}, "edges": {"path": edges}}
    experiment = {"datasets": ["d"], "models": ["sage", "mlp"], "training": {"epochs": 30}}
    study = {"seeds": 1, "datasets": {"d": dataset}, "experiments": [experiment]}
    graphmill.fit(study=study, progress=False).report("report.html")
    page = Path("report.html").read_text("utf-8")
    assert "nothing that shows" not in page
    assert "It is undecided whether the edges help" in page
