"""What `graphmill init` proposes."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from support.tables import shop, write
from typer.testing import CliRunner

from graphmill.api.cli import app
from graphmill.errors import GraphmillError
from graphmill.study.resolve import load_study

pytestmark = pytest.mark.usefixtures("folder")


def proposed(nodes, edges, *flags, label="label", out="study.yaml"):
    """The data set's entry and what was printed. The study must load."""
    files = write("nodes.csv", nodes), write("edges.csv", edges)
    arguments = ["init", *files, "--label", label, "--out", out, *flags]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    load_study(Path(out))
    (entry,) = yaml.safe_load(Path(out).read_bytes())["datasets"].values()
    return entry, printed


def test_columns_are_told_by_their_content():
    nodes, edges = shop()
    nodes = nodes.rename(columns={"id": "account"}).assign(
        id=np.arange(200) + 9000, email=lambda n: n.account + "@x", fold=["train", "test"] * 100
    )
    edges = edges.set_axis(["payer", "payee"], axis=1).assign(Weight=2.5, year=2020)
    entry, printed = proposed(nodes, edges[["year", "payer", "payee", "Weight"]])
    chosen = {key: entry["nodes"][key] for key in ("id", "split", "features")}
    assert chosen == {"id": "account", "split": "fold", "features": ["age", "region"]}
    ends = [entry["edges"][key] for key in ("source", "target", "weight")]
    assert ends == ["payer", "payee", "Weight"]
    for fact in ("Id:       account", "age (number)", "Left out: email", "Not used: year"):
        assert fact in printed


def test_where_it_cannot_tell_it_asks_for_a_flag():
    nodes, edges = shop()
    twins = nodes.rename(columns={"id": "first"}).assign(second=nodes.id[::-1].array)
    with pytest.raises(GraphmillError, match="--id"):
        proposed(twins, edges)
    three = edges.set_axis(["p", "q"], axis=1).assign(r=edges.source)
    with pytest.raises(GraphmillError, match="--source"):
        proposed(nodes, three)
    assert not Path("study.yaml").exists()
    entry, _ = proposed(twins, three, "--id", "second", "--source", "r", "--target", "q")
    assert (entry["nodes"]["id"], entry["edges"]["source"]) == ("second", "r")


@pytest.mark.parametrize(
    ("labels", "keys", "metric"),
    [
        ([1, 2, 5, 5] * 50, {"label_kind": "classification"}, "accuracy"),
        (["no"] * 190 + ["yes"] * 10, {"label_kind": "classification"}, "roc_auc"),
        (["a"] * 180 + ["b", "c"] * 10, {"label_kind": "classification"}, "macro_f1"),
        (np.linspace(-1, 1, 200), {"label_kind": "regression", "logarithm": False}, "r2"),
        (np.geomspace(1, 1e6, 200), {"label_kind": "regression", "logarithm": True}, "r2"),
        (["a|b", "b"] * 100, {"label_kind": "multilabel", "separator": "|"}, "micro_f1"),
    ],
)
def test_the_kind_of_label_and_its_metric(labels, keys, metric):
    nodes, edges = shop()
    entry, _ = proposed(nodes.assign(label=labels), edges)
    assert keys.items() <= entry["nodes"].items()
    assert entry["metric"] == metric
    weights = {c.training.class_weights for c in load_study(Path("study.yaml")).configurations}
    assert weights == {"none"}


def test_the_study_has_auto_and_any_time_limit():
    proposed(*shop(), "--time-limit", "90")
    study = load_study(Path("study.yaml"))
    assert {"trees", "rgcn", "ensemble", "constant"} <= {c.model_name for c in study.configurations}
    assert (study.refit_datasets, study.time_limits) == ({"label"}, {"label": 90})


def test_direction_and_relations_are_found_unless_they_are_given():
    nodes, edges = shop()
    assert proposed(nodes, edges)[0]["edges"]["directed"] is False
    edges = edges.assign(target=edges.target[edges.index % 9].array, type=["pays", "knows"] * 400)
    entry, _ = proposed(nodes, edges, "--force")
    assert (entry["edges"]["directed"], entry["edges"]["relation"]) == (True, "type")
    assert proposed(nodes, edges, "--force", "--undirected")[0]["edges"]["directed"] is False


@pytest.mark.parametrize("name", ["no", "2024", "a: b # c", "{{ 7 * 7 }}", '"é"\n[x]', "$(id)"])
def test_a_columns_name_stays_text(name):
    nodes, edges = shop()
    entry, _ = proposed(nodes.rename(columns={"age": name}), edges)
    assert entry["nodes"]["features"] == [name, "region"]
    entry, _ = proposed(nodes.rename(columns={"label": name}), edges, "--force", label=name)
    assert entry["nodes"]["label"] == name


def test_a_study_in_another_folder_finds_its_tables():
    entry, _ = proposed(*shop(), out="studies/s.yaml")
    assert entry["nodes"]["path"] == "../nodes.csv"


def test_a_study_is_not_overwritten():
    write("study.yaml", "mine")
    with pytest.raises(GraphmillError, match="--force"):
        proposed(*shop())
    assert Path("study.yaml").read_text() == "mine"


def test_the_metric_may_be_chosen_among_those_that_suit_the_label():
    assert proposed(*shop(), "--metric", "macro_f1")[0]["metric"] == "macro_f1"
    with pytest.raises(GraphmillError, match="does not suit a label for classification"):
        proposed(*shop(), "--metric", "r2", "--force")
