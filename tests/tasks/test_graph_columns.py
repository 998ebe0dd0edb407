"""The columns of a table of `graphs` are features, in training and in prediction."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support.commands import graphmill as command

import graphmill

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]


def reactions(n_graphs, seed):
    """Return paths of featureless nodes, whose `rate` depends on two columns and on their size."""
    random = np.random.default_rng(seed)
    sizes = random.integers(3, 9, n_graphs)
    nodes = pd.DataFrame({"id": range(sizes.sum()), "graph": np.repeat(range(n_graphs), sizes)})
    inner = nodes.id[nodes.graph.duplicated()]
    graphs = pd.DataFrame(
        {"graph": range(n_graphs), "temperature": random.normal(300, 9, n_graphs)}
    )
    graphs["solvent"] = random.choice(["oil", "water"], n_graphs)
    graphs["rate"] = graphs.temperature / 9 + (graphs.solvent == "oil") + sizes / 4
    return nodes, pd.DataFrame({"source": inner - 1, "target": inner}), graphs


def r2(predictions, labels):
    return 1 - np.mean((np.array(predictions) - np.array(labels)) ** 2) / np.var(labels)


def test_a_study_uses_the_graph_columns_by_default():
    nodes, edges, graphs = reactions(400, 0)
    dataset = {
        "nodes": {"path": nodes, "graph": "graph"},
        "edges": {"path": edges},
        "task": "graph",
    }
    dataset["graphs"] = {"path": graphs, "id": "graph", "label": "rate", "label_kind": "regression"}
    experiment = {"datasets": ["rate"], "models": ["trees"]}
    study = {"seeds": 1, "datasets": {"rate": dataset}, "experiments": [experiment]}
    assert graphmill.fit(study=study, progress=False).leaderboard.test[0] > 0.9


@pytest.mark.parametrize("name", ["trees", "gin"])
def test_graph_columns_drive_the_predictions(name):
    for table, frame in zip(("nodes", "edges", "graphs"), reactions(400, 0), strict=True):
        frame.to_csv(f"{table}.csv", index=False)
    flags = ["--graphs", "graphs.csv", "--label", "rate", "--out", "s.yaml"]
    assert "temperature (number)" in command("init", "nodes.csv", "edges.csv", *flags)
    study = yaml.safe_load(Path("s.yaml").read_text())
    study["experiments"] = [{"datasets": ["rate"], "models": [name], "training": {"epochs": 30}}]
    model = graphmill.fit(study=study, progress=False)

    nodes, edges, graphs = reactions(100, 1)
    shuffled = graphs.drop(columns="rate").sample(frac=1, random_state=0)
    predictions = model.predict(nodes, edges, graphs=shuffled)["prediction"]
    assert predictions.index.equals(shuffled.index)
    predictions = predictions.sort_index()
    assert r2(predictions, graphs.rate) > 0.9
    with pytest.raises(graphmill.GraphmillError, match=r"graphs.*solvent, temperature"):
        model.predict(nodes, edges)
    with pytest.raises(graphmill.GraphmillError, match="no row for the graph '0'"):
        model.predict(nodes, edges, graphs=graphs[1:])

    model.save("model.h5")
    for table, frame in (("nodes", nodes), ("edges", edges), ("graphs", shuffled)):
        frame.to_csv(f"{table}.csv", index=False)
    tables = [word for t in ("nodes", "edges", "graphs") for word in (f"--{t}", f"{t}.csv")]
    command("predict", "model.h5", *tables, "--out", "new.csv")
    assert pd.read_csv("new.csv").prediction.tolist() == pytest.approx(list(predictions), rel=1e-4)


def test_an_attribute_of_each_pyg_graph_is_a_feature():
    torch = pytest.importorskip("torch")
    data = pytest.importorskip("torch_geometric.data")
    path = {"edge_index": torch.tensor([[0, 1], [1, 0]]), "num_nodes": 2}
    table = reactions(200, 0)[2]
    graphs = [
        data.Data(**path, temperature=row.temperature, y=torch.tensor([row.rate]))
        for row in table.itertuples()
    ]
    model = graphmill.fit(graphs[:150], time_limit=1, progress=False)
    unlabelled = [data.Data(**path, temperature=value) for value in table.temperature[150:]]
    assert r2(model.predict(unlabelled)["prediction"], table.rate[150:]) > 0.5
