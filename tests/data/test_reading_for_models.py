"""What a trained model takes from its tables: their notation, and nothing of held-out edges."""

import numpy as np
import pandas as pd
import pytest
from support.format_2 import STORED, TABLES

import graphmill

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

N_NODES, N_EDGES = 60, 300
RANDOM = np.random.default_rng(0)
NODES = pd.DataFrame(
    {
        "id": [f"é{n}" for n in range(N_NODES)],
        "rate": RANDOM.integers(1, 99, N_NODES),
        "label": RANDOM.choice(["a", "b"], N_NODES),
        "part": ["train"] * 40 + ["validation"] * 10 + ["test"] * 10,
    }
)
ENDS = RANDOM.permutation(np.column_stack(np.triu_indices(N_NODES, 1)))[:N_EDGES]
EDGES = pd.DataFrame({"source": NODES.id.values[ENDS[:, 0]], "target": NODES.id.values[ENDS[:, 1]]})


def fit(entry, model):
    experiment = {"datasets": ["d"], "models": [model], "training": {"epochs": 2}}
    study = {"seeds": 1, "datasets": {"d": entry}, "experiments": [experiment]}
    return graphmill.fit(study=study, progress=False)


def node_table(path):
    return {"path": path, "label": "label", "split": "part", "features": ["rate"]}


@pytest.mark.parametrize("task", ["edge", "link", "node"])
def test_the_features_of_test_edges_do_not_change_the_model(task):
    is_test = ENDS[:, 1] >= 50 if task == "node" else np.arange(N_EDGES) >= 280
    edges = EDGES.assign(day=range(N_EDGES), size=np.arange(N_EDGES) % 7.5, y=ENDS[:, 0] % 2)
    edges["code"] = [f"c{n % 200}" for n in range(N_EDGES)]
    changed = edges.copy()
    changed.loc[is_test, ["size", "code"]] = 1000.5, "c150"
    keys = {"time": "day", "features": ["size", "code"], "kinds": {"code": "category"}}
    keys |= {"label": "y"} if task == "edge" else {}
    entry = {"task": task}
    entry |= {"nodes": node_table(NODES), "inductive": True} if task == "node" else {}
    entry.setdefault("nodes", {"path": NODES, "features": ["rate"]})
    entry |= {"history": "static"} if task == "edge" else {}
    first, second = (
        fit(entry | {"edges": {"path": table, **keys}}, "mpnn") for table in (edges, changed)
    )
    if task == "link":  # Its saved model is calibrated on all edges, after the test.
        pd.testing.assert_frame_equal(first.predictions, second.predictions)
        return
    request = {"nodes": NODES, "edges": edges, "join": False}
    request |= {} if task == "node" else {"pairs": edges}
    pd.testing.assert_frame_equal(first.predict(**request), second.predict(**request))


@pytest.mark.parametrize("has_sign", [True, False])
def test_new_rows_use_percent_signs_as_the_training_rows_did(has_sign):
    tables = NODES, NODES.assign(rate=NODES.rate.astype(str) + "%")
    trained, other = tables[::-1] if has_sign else tables
    model = fit({"nodes": node_table(trained), "edges": {"path": EDGES}}, "mlp")
    assert len(model.predict(nodes=trained)) == N_NODES
    with pytest.raises(graphmill.GraphmillError, match="percent sign, unlike the training data"):
        model.predict(nodes=other)


def test_one_encoding_reads_mixed_files_in_fit_and_in_predict():
    NODES.to_csv("nodes.csv", index=False, encoding="cp1252")
    EDGES.to_csv("edges.csv", index=False)
    EDGES.to_csv("new.csv", index=False, encoding="cp1252")
    with pytest.raises(graphmill.GraphmillError, match=r"encoding=.cp1252"):
        graphmill.fit("nodes.csv", "edges.csv", label="label")
    nodes = node_table("nodes.csv") | {"encoding": "cp1252"}
    model = fit({"nodes": nodes, "edges": {"path": "edges.csv"}}, "gcn")
    expected = model.predict("nodes.csv", "edges.csv")
    assert set(expected["id"].to_pylist()) == set(NODES.id)
    assert model.predict("nodes.csv", "new.csv", encoding="cp1252").equals(expected)


@pytest.mark.parametrize("name", ["node", "python"])
def test_a_model_of_format_2_reads_cp1252_by_default(name):
    nodes = pd.read_csv(TABLES / "nodes.csv")[:1]
    nodes.assign(**{nodes.columns[0]: "Zoë"}).to_csv("new.csv", index=False, encoding="cp1252")
    predictions = graphmill.load(STORED / f"model-{name}.h5").predict("new.csv")
    assert str(predictions["id"][0]) == "Zoë"
