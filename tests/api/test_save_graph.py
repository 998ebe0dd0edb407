"""Graphs from Python objects, and from the layouts of OGB and DGL."""

import gzip
import io
import json
from pathlib import Path
from zipfile import ZipFile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from support.studies import jobs_of, plan_of, results, run_plan, write_study
from support.tables import content_of, digest_of, edges_of, features_of, read, shop, write
from torch_geometric.data import Data

from graphmill import GraphmillError, save_graph
from graphmill.datasets.catalogue import catalogue
from graphmill.storage.graphs import read_graph

pytestmark = pytest.mark.usefixtures("folder")


def saved(*arguments, **keys):
    save_graph("g.h5", *arguments, **keys)
    return read_graph("g.h5")


@pytest.fixture
def tables():
    nodes, edges = shop()
    nodes.loc[3, ["age", "label"]] = np.nan, None
    edges = edges.query("source != target").drop_duplicates()
    return nodes, edges.assign(weight=1.5 + np.arange(len(edges)) % 4)


ONE_WAY = {"weight": "weight", "directed": True}


def test_data_frames_give_the_artifact_of_their_files(tables):
    nodes, edges = tables
    expected = digest_of(read(nodes, edges, edge_keys=ONE_WAY))
    for frame in (nodes, nodes.set_index("id")):
        assert digest_of(saved(edges, frame, label="label", **ONE_WAY)) == expected


def test_kinds_apply_to_the_table_that_has_the_column(tables):
    nodes, edges = tables
    edges = edges.assign(code=np.arange(len(edges)) % 3 * 1.5)
    keys = {"label": "label", "edge_features": ["code"]}
    assert saved(edges, nodes, **keys).edges.n_features == 1
    assert saved(edges, nodes, kinds={"code": "category"}, **keys).edges.n_features >= 3
    with pytest.raises(GraphmillError, match="cod"):
        saved(edges, nodes, kinds={"cod": "category"}, **keys)


def test_networkx_and_scipy_give_the_same_graph(tables):
    nodes, edges = tables
    expected = content_of(read(nodes, edges, edge_keys=ONE_WAY))
    graph = nx.from_pandas_edgelist(edges, edge_attr="weight", create_using=nx.DiGraph)
    graph.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    assert content_of(saved(graph, label="label", weight="weight")) == expected
    adjacency = nx.to_scipy_sparse_array(graph, nodelist=nodes.id.tolist())
    assert content_of(saved(adjacency, nodes, label="label")) == expected


def test_pyg_data():
    x, masks = torch.rand(12, 3), torch.eye(3, dtype=bool).repeat(1, 4)
    y = torch.tensor([0, 1] * 5 + [1, -1])
    data = Data(x, torch.tensor([[0, 11], [2, 2]]), y=y, edge_weight=torch.tensor([0.5, 2]))
    data.train_mask, data.val_mask, data.test_mask = masks
    graph = saved(data)
    assert np.array_equal(features_of(graph), x)
    assert np.array_equal(graph.nodes.labels, y)
    assert edges_of(graph) == {("0", "2"): 0.5, ("11", "2"): 2}
    assert graph.nodes.splits["column"].tolist() == [[1, 2, 3] * 3 + [1, 2, 0]]
    assert saved(Data(x, data.edge_index, y=x[:, 0])).nodes.label_kind == "regression"
    assert saved(Data(x, data.edge_index, y=(x > 0.5).float())).nodes.label_kind == "multilabel"


def test_a_saved_graph_runs(tables):
    nodes, edges = tables
    save_graph("g.h5", edges, nodes, label="label", weight="weight")
    study = write_study(models=["gcn"], samplers=["full", "hag"], dataset={"graph": "g.h5"})
    run_plan(plan_of(study))
    rows = [row for row in results() if row["model"] == "gcn"]
    assert [(row["sampler"], float(row["test"]) > 0.8) for row in rows] == [("full", True)] * 2


def test_faulty_arguments(tables):
    nodes, edges = tables
    for arguments, keys, message in [
        ((edges, nodes), {"lable": "label"}, "Did you mean 'label'"),
        ((edges, nodes), {"split": "region"}, "needs a `label`"),
        ((edges,), {"label": "label"}, "needs `nodes`"),
        (([(0, 1)], nodes), {"label": "label"}, "not list"),
        ((sparse.eye_array(3), nodes), {"label": "label"}, "for 200 nodes"),
        ((edges, nodes), {"label": "label", "matrix": np.ones((3, 2))}, "has 3 rows"),
    ]:
        with pytest.raises(GraphmillError, match=message):
            save_graph("g.h5", *arguments, **keys)
    assert not Path("g.h5").exists()


X = np.arange(12, dtype=np.float32).reshape(6, 2) + 0.5
PAIRS = {("0", "1"), ("2", "3"), ("4", "5")}


def ogb_files(split, labels="0\n3\n3\n0\nnan\n3\n"):
    texts = {
        "raw/num-node-list": "6\n",
        "raw/edge": "0,1\n2,3\n5,4\n",
        "raw/node-feat": pd.DataFrame(X).to_csv(header=False, index=False),
        "raw/node-label": labels,
        f"split/{split}/train": "1\n0\n",
        f"split/{split}/valid": "2\n3\n",
        f"split/{split}/test": "4\n5\n",
    }
    return {f"{name}.csv.gz": gzip.compress(text.encode()) for name, text in texts.items()}


def bytes_of(save, *arguments, **keys):
    save(buffer := io.BytesIO(), *arguments, **keys)
    return buffer.getvalue()


def ppi_files():
    files = {}
    for number, part in enumerate(("train", "valid", "test")):
        files[f"{part}_graph.json"] = json.dumps({"links": [{"source": 0, "target": 1}]})
        files[f"{part}_feats.npy"] = bytes_of(np.save, X[2 * number : 2 * number + 2])
        files[f"{part}_labels.npy"] = bytes_of(np.save, np.eye(2))
    return files


def reddit_files():
    arrays = {"feature": X, "label": [0, 1] * 3, "node_types": [1, 1, 2, 2, 3, 3]}
    adjacency = sparse.coo_matrix(np.kron(np.eye(3), [[0, 1], [1, 0]]))
    return {
        "reddit_data.npz": bytes_of(np.savez, **arrays),
        "reddit_graph.npz": bytes_of(sparse.save_npz, adjacency),
    }


def ingested(dataset):
    plan = plan_of(write_study(models=["mlp"], dataset=dataset))
    graph = read_graph(jobs_of(run_plan(plan, "download", "ingest", "split"), "ingest")[0].output)
    assert np.array_equal(features_of(graph), X)
    assert set(edges_of(graph)) == PAIRS | {pair[::-1] for pair in PAIRS}
    assert [roles.tolist() for roles in graph.nodes.splits.values()] == [[[1, 1, 2, 2, 3, 3]]]
    return graph.nodes


def ogb_folder(files):
    for name, content in files.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        write(f"mine/{name}", content)
    return {"ogb": "mine"}


def test_a_folder_in_ogbs_layout():
    nodes = ingested(ogb_folder(ogb_files("time")))
    assert (nodes.classes, nodes.labels.tolist()) == (["0", "3"], [0, 1, 1, 0, -1, 1])
    assert ingested(ogb_folder(ogb_files("time", "0,1\n" * 6))).labels.tolist() == [[0, 1]] * 6
    with pytest.raises(GraphmillError, match="5 labels for 6 rows"):
        ingested(ogb_folder(ogb_files("time", "0\n1\n0\n1\n0\n")))
    Path("mine/raw/edge.csv.gz").unlink()
    with pytest.raises(GraphmillError, match=r"cannot read mine/raw/edge.csv.gz"):
        ingested({"ogb": "mine"})


@pytest.mark.parametrize(
    ("name", "folder_in_zip", "files", "labels"),
    [
        ("ogbn-arxiv", "arxiv/", ogb_files("time"), [0, 1, 1, 0, -1, 1]),
        ("ogbn-products", "products/", ogb_files("sales_ranking"), [0, 1, 1, 0, -1, 1]),
        ("ppi", "", ppi_files(), [[1, 0], [0, 1]] * 3),
        ("reddit", "", reddit_files(), [0, 1] * 3),
    ],
    ids=["ogbn-arxiv", "ogbn-products", "ppi", "reddit"],
)
def test_unverified_downloads_on_small_files(monkeypatch, name, folder_in_zip, files, labels):
    entry = catalogue()[name]
    (place := Path("mirror", entry.mirror)).mkdir(parents=True)
    with ZipFile(place / next(iter(entry.files)), "w") as archive:
        for member, content in files.items():
            archive.writestr(folder_in_zip + member, content)
    monkeypatch.setenv("GRAPHMILL_MIRROR", "mirror")
    assert ingested({"from": name}).labels.tolist() == labels
