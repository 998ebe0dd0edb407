"""`graphmill predict` joins what it knows, says what it did, and spares the files of a user."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support.commands import graphmill
from support.studies import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("predict")]

NODES, EDGES, NEW_NODES, NEW_EDGES = (
    pd.read_csv(ROOT / f"docs/example/{name}.csv", dtype=str, keep_default_na=False)
    for name in ("nodes", "edges", "new_nodes", "new_edges")
)
MODEL = "reports/study/segment/model.h5"
LINKS = "reports/study/links/model.h5"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    nodes = {"path": "nodes.csv", "id": "customer", "label": "segment"}
    edges = {"path": "edges.csv", "source": "from", "target": "to"}
    datasets = {
        "segment": {"nodes": nodes, "edges": edges},
        "links": {"nodes": nodes, "edges": edges, "task": "link"},
    }
    experiment = {"datasets": list(datasets), "models": ["gcn"], "training": {"epochs": 40}}
    study = {"seeds": 1, "datasets": datasets, "experiments": [experiment]}
    with chdir(folder := tmp_path_factory.mktemp("predict")):
        NODES.to_csv("nodes.csv", index=False)
        EDGES.to_csv("edges.csv", index=False)
        Path("study.yaml").write_text(yaml.safe_dump(study), encoding="utf-8")
        graphmill("run", "study.yaml")
    return folder


@pytest.fixture(autouse=True)
def _in_the_studys_folder(trained, monkeypatch):
    monkeypatch.chdir(trained)


def predict(nodes, edges=None, *flags, model=MODEL, succeeds=True):
    """The predictions by id, and what the command printed."""
    nodes.to_csv("n.csv", index=False)
    (EDGES[:0] if edges is None else edges).to_csv("e.csv", index=False)
    tables = ("--nodes", "n.csv", "--edges", "e.csv")
    printed = graphmill("predict", model, *tables, "--out", "out.csv", *flags, succeeds=succeeds)
    return pd.read_csv("out.csv", index_col="id") if succeeds else None, printed


def exported():
    table = pd.read_csv("reports/study/segment/predictions.csv", index_col="id")
    return table.drop(columns=["split", "label"])


def assert_same(a, b):
    pd.testing.assert_frame_equal(a, b.loc[a.index], atol=1e-5)


def test_dropping_an_unknown_id_drops_only_its_edge():
    stray = pd.concat([NEW_EDGES, pd.DataFrame({"from": ["C301"], "to": ["C999"]})])
    assert "drop" in predict(NEW_NODES, stray, succeeds=False)[1]
    table, printed = predict(NEW_NODES, stray, "--unknown-nodes", "drop")
    assert_same(table, predict(NEW_NODES, NEW_EDGES)[0])
    assert "dropped for unknown ids: 1." in printed


def test_old_nodes_without_edges_keep_their_neighbours():
    table, printed = predict(NODES[:20])
    assert len(table) == 20
    assert_same(table, exported())
    assert "Joined the tables to the stored graph. It has 20 of their 20 nodes" in printed


def test_the_edges_may_be_left_out():
    NODES[:20].to_csv("n.csv", index=False)
    graphmill("predict", MODEL, "--nodes", "n.csv", "--out", "out.csv")
    assert_same(pd.read_csv("out.csv", index_col="id"), exported())


def test_the_training_tables_again_change_nothing():
    table, printed = predict(NODES, EDGES)
    assert_same(table, exported())
    assert f"and {len(EDGES):,} of their {len(EDGES):,} edges" in printed


def test_another_graph_with_the_same_ids_is_asked_about():
    ids = NODES.customer.to_numpy()
    renamed = dict(zip(ids, np.roll(ids, 101), strict=True))
    nodes = NODES.assign(customer=NODES.customer.map(renamed))
    edges = EDGES.replace(renamed)
    assert "Give --alone" in predict(nodes, edges, succeeds=False)[1]
    alone, printed = predict(nodes, edges, "--alone")
    assert_same(alone, exported().rename(index=renamed))
    assert "The tables stand alone." in printed
    assert not np.allclose(predict(nodes, edges, "--join")[0].confidence, alone.confidence)


def test_tables_without_a_known_id_stand_alone_and_say_so():
    nodes = NODES.assign(customer="x" + NODES.customer)
    table, printed = predict(nodes, "x" + EDGES[["from", "to"]])
    assert_same(table, exported().rename(index="x{}".format))
    assert "stand alone, since the stored graph has none of their ids" in printed


@pytest.mark.parametrize("place", [shutil.copy, lambda model, path: path.symlink_to(model)])
def test_the_model_predicts_the_same_from_anywhere(tmp_path, place):
    expected, _ = predict(NEW_NODES, NEW_EDGES)
    place(Path(MODEL).absolute(), tmp_path / "model.h5")
    assert_same(predict(NEW_NODES, NEW_EDGES, model=tmp_path / "model.h5")[0], expected)


@pytest.mark.parametrize("flags", [(), ("--unknown-nodes", "add")])
def test_a_pair_with_an_unknown_id_is_scored_and_marked(flags):
    def scored(text):
        Path("pairs.csv").write_text(f"from,to\n{text}")
        graphmill("predict", LINKS, "--pairs", "pairs.csv", "--out", "out.csv", *flags)
        return pd.read_csv("out.csv")

    table = scored("C001,C002\nC001,C999\nC003,C004\n")
    assert table.new_node.tolist() == [False, True, False]
    assert table.probability.between(0, 1).all()
    assert table.score[::2].tolist() == pytest.approx(
        scored("C001,C002\nC003,C004\n").score, abs=1e-5
    )


@pytest.mark.parametrize("name", ["nodes.csv", "reports/study/segment/predictions.parquet"])
def test_only_a_file_of_predictions_is_replaced_without_force(tmp_path, name):
    out = Path(shutil.copy(name, tmp_path))
    NEW_NODES.to_csv("n.csv", index=False)
    NEW_EDGES.to_csv("e.csv", index=False)
    command = ("predict", MODEL, "--nodes", "n.csv", "--edges", "e.csv", "--out", out)
    assert "--force" in graphmill(*command, succeeds=False)
    assert out.read_bytes() == Path(name).read_bytes()
    graphmill(*command, "--force")
    graphmill(*command)
    assert out.read_bytes() != Path(name).read_bytes()
