"""The task `graph`, on tables, TU folders and generated collections; and features on edges."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support.studies import jobs_of, listed_trainings, plan_of, results, run_plan, write_study
from support.tables import own_dataset, write
from support.trials import trainer_of
from torch.testing import assert_close

import graphmill
from graphmill import save_graph
from graphmill.errors import GraphmillError
from graphmill.estimators.base import Context
from graphmill.estimators.trial import Trial
from graphmill.graph.record import Role
from graphmill.nn.decoders import Readout
from graphmill.storage.artifact import Artifact
from graphmill.storage.graphs import read_graph
from graphmill.study.resolve import load_study

pytestmark = pytest.mark.usefixtures("folder")
OUT = Path("reports/study/small")
FOREST = {"from": "generated-forest", "options": {"graphs": 103, "nodes": 8}}


def molecules(n_graphs=60):
    """Chains of atoms. One is `active` if it has a double bond, which shows in no other way."""
    random, atoms, bonds, graphs = np.random.default_rng(0), [], [], []
    for number in range(n_graphs):
        name, size, active = f"m{number}", random.integers(3, 7), number % 2
        atoms += [(name, f"{name}-{n}", random.choice(["C", "N"])) for n in range(size)]
        kinds = random.permutation(["double"] * active + ["single"] * (size - 1 - active))
        bonds += [(name, f"{name}-{n}", f"{name}-{n + 1}", kind) for n, kind in enumerate(kinds)]
        graphs.append((name, ["inert", "active"][active], size))
    return (
        pd.DataFrame(atoms, columns=["molecule", "id", "element"]),
        pd.DataFrame(bonds, columns=["molecule", "source", "target", "bond"]),
        pd.DataFrame(graphs, columns=["id", "label", "size"]),
    )


def dataset_of(atoms, bonds, graphs, edge_keys=None, graph_keys=None, **keys):
    labels = {"path": write("graphs.csv", graphs), "label": "label", "features": []}
    labels |= graph_keys or {}
    node_keys, split = {"label": None, "graph": "molecule"}, {"split": {"train": 0.6}}
    return own_dataset(atoms, bonds, node_keys, edge_keys, graphs=labels, **split | keys)


def plan_for(dataset, models=("gin",), samplers=("minibatch",), seeds=1, **training):
    keys = {"dataset": dataset, "seeds": seeds, "training": {"epochs": 3} | training}
    return plan_of(write_study(models=models, samplers=samplers, **keys))


def ingest(dataset):
    return read_graph(jobs_of(run_plan(plan_for(dataset), "ingest"), "ingest")[0].output)


def export():
    return pd.read_parquet(OUT / "predictions.parquet").set_index("id")


def predict(atoms, bonds):
    tables = write("new.csv", atoms), write("links.csv", bonds)
    return graphmill.load(OUT / "model.h5").predict(*tables).to_pandas().set_index("id")


@pytest.mark.parametrize("kind", ["sum", "mean", "max"])
def test_readouts_and_their_gradients(device, kind):
    graph_index = np.random.default_rng(0).choice([2, 5, 6, 11], 30)
    z = torch.randn(30, 5, device=device, requires_grad=True)
    pool = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[kind]
    expected = torch.stack([pool(z[graph_index == graph], 0) for graph in (2, 5, 6, 11)])
    ours, weights = Readout(kind, 5, 0)(z, graph_index), torch.randn(4, 5, device=device)
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(y, z, weights) for y in (ours, expected)))


def test_ten_stratified_folds_test_each_graph_once_and_select_on_others():
    study = write_study(models=["gin"], dataset=FOREST, seeds=None)
    assert load_study(study).seeds == 10
    split = Artifact(jobs_of(run_plan(plan_of(study), "ingest", "split"), "split")[0].output)
    roles, labels = split["roles"], split["targets"]
    assert (roles == Role.TEST).sum(0).tolist() == [1] * 103
    for split_roles in roles:
        assert set(np.bincount(labels[split_roles == Role.TEST])) <= {5, 6}
        assert set(np.bincount(labels[split_roles == Role.VALIDATION])) <= {4, 5}
        assert Role.NONE not in split_roles


def test_a_step_holds_whole_graphs_and_an_epoch_each_training_graph_once():
    plan = plan_for(FOREST, samplers=[{"name": "minibatch", "batch_size": 16}])
    (job,) = jobs_of(run_plan(plan, "ingest", "split"), "train")
    trial = Trial(job.inputs, job.settings, Context())
    graph_index, seen_graphs = trial.task.graph_index, []
    with trainer_of(trial).loader.epoch(1) as steps:
        for step in steps:
            graphs = np.unique(graph_index[step.label_batch.nodes])
            assert len(graphs) <= 16
            assert (
                len(step.label_batch.nodes) == step.x.shape[0] == np.isin(graph_index, graphs).sum()
            )
            seen_graphs += graphs.tolist()
    assert sorted(seen_graphs) == np.flatnonzero(trial.task.roles == Role.TRAIN).tolist()


def test_a_hag_trains_as_the_plain_graph_does():
    cliques = [
        (f"g{g}", f"{g}-{u}", f"{g}-{v}")
        for g in range(30)
        for u in range(5 + g % 2)
        for v in range(u)
    ]
    bonds = pd.DataFrame(cliques, columns=["molecule", "source", "target"])
    atoms = bonds.melt("molecule", value_name="id").drop(columns="variable").drop_duplicates()
    atoms["x"] = np.random.default_rng(0).normal(size=len(atoms))
    graphs = pd.DataFrame({"id": [f"g{g}" for g in range(30)], "label": ["a", "b"] * 15})
    dataset = dataset_of(atoms, bonds, graphs, {"source": "source", "target": "target"})
    plan = run_plan(plan_for(dataset, [{"name": "gin", "dropout": 0.0}], ["full", "hag"]))
    plain, shared = (
        Artifact(job.output)["seeds/0/curves/train_loss"] for job in listed_trainings(plan)
    )
    np.testing.assert_allclose(shared, plain, rtol=1e-3)


def test_a_sampler_that_cuts_graphs_apart_is_left_out():
    study = load_study(write_study(models=["gin"], samplers=["full", "cluster"], dataset=FOREST))
    assert [(pair.sampler, "cuts graphs" in pair.reason) for pair in study.left_out] == [
        ("cluster", True)
    ]


@pytest.mark.slow
def test_mpnn_reads_an_edge_column_and_predicts_for_new_graphs():
    atoms, bonds, graphs = molecules()
    dataset = dataset_of(atoms, bonds, graphs[:-4], {"features": ["bond"]})
    run_plan(plan_for(dataset, ["mpnn", "gin"], epochs=40))
    metrics = {row["model"]: float(row["test"]) for row in results()}
    assert metrics["mpnn"] == 1 > metrics["gin"]
    table = export()
    assert table.prediction.to_dict() == dict(zip(graphs.id, graphs.label, strict=True))
    assert set(table.index[table.split.isna()]) == set(graphs.id[-4:])
    assert len(pd.read_parquet(OUT / "embeddings.parquet")) == 60

    few = (t[t.molecule.isin(["m3", "m58"])].sample(frac=1, random_state=0) for t in (atoms, bonds))
    expected = table.drop(columns=["split", "label"]).loc[["m3", "m58"]]
    pd.testing.assert_frame_equal(predict(*few), expected, atol=1e-5)
    with pytest.raises(GraphmillError, match="bond"):
        predict(atoms, bonds.drop(columns="bond"))


def test_regression_on_graphs():
    dataset = dataset_of(*molecules(), graph_keys={"label": "size"}, metric="r2")
    run_plan(plan_for(dataset, ["mlp"], epochs=80, learning_rate=0.01))
    assert float(results()[0]["test"]) > 0.8


def test_node_ids_may_repeat_from_graph_to_graph():
    atoms, bonds, graphs = molecules()
    run_plan(plan_for(dataset_of(atoms, bonds, graphs)))
    expected = export()
    atoms["id"] = atoms.id.str[-1]
    bonds = bonds.assign(source=bonds.source.str[-1], target=bonds.target.str[-1])
    plan = plan_for(dataset_of(atoms, bonds, graphs, {"graph": "molecule"}))
    shutil.rmtree("data")
    run_plan(plan)
    pd.testing.assert_frame_equal(export(), expected)
    pd.testing.assert_frame_equal(
        predict(atoms, bonds), expected.drop(columns=["split", "label"]), atol=1e-5
    )


def test_test_labels_change_no_weight():
    atoms, bonds, graphs = molecules()
    graphs["part"], runs = np.repeat(["train", "validation", "test"], 20), []
    for labels in (graphs.label, graphs.label.where(graphs.part != "test", "inert")):
        dataset = dataset_of(atoms, bonds, graphs.assign(label=labels), None, {"split": "part"})
        del dataset["split"]
        runs += listed_trainings(run_plan(plan_for(dataset), "ingest", "split", "train"))
    first, second = (Artifact(job.output).arrays for job in runs)
    weights = [name for name in first if "/weights/" in name]
    assert weights
    assert all(np.array_equal(first[name], second[name]) for name in weights)


@pytest.mark.parametrize(
    ("table", "column", "value", "message"),
    [
        (1, "target", "m9-0", "which are in different graphs"),
        (2, "id", "m1", "graphs.csv.*is listed twice"),
        (2, "id", "m999", "graphs.csv.*matches no graph id"),
        (0, "molecule", "", "nodes.csv.*is empty"),
    ],
)
def test_faulty_tables_are_refused(table, column, value, message):
    tables = molecules()
    tables[table].loc[0, column] = value
    with pytest.raises(GraphmillError, match=message):
        ingest(dataset_of(*tables))


def test_the_task_refuses_a_single_graph():
    with pytest.raises(GraphmillError, match="the data set is a single graph"):
        run_plan(plan_for({"from": "karate", "task": "graph"}))


TU = {
    "A": "1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",
    "graph_labels": "1\n-1\n",
    "node_labels": "0\n2\n2\n0\n0\n",
    "edge_labels": "0\n0\n1\n1\n0\n0\n",
}


def tu_folder(**changes):
    Path("TOY").mkdir()
    for part, text in (TU | changes).items():
        if text is not None:
            write(f"TOY/TOY_{part}.txt", text)
    return {"tu": "TOY"}


def test_a_tu_folder():
    graph = ingest(tu_folder())
    graphs, edges = graph.collection.graphs, graph.edges
    assert graph.collection.graph_index.tolist() == [0, 0, 1, 1, 1]
    assert [graphs.classes[label] for label in graphs.labels] == ["1", "-1"]
    assert graph.nodes.features.argmax(1).tolist() == [0, 1, 1, 0, 0]
    kinds = zip(edges.indices, edges.targets(), edges.features.argmax(1), strict=True)
    assert set(kinds) == {(0, 1, 0), (1, 0, 0), (2, 3, 1), (3, 2, 1), (3, 4, 0), (4, 3, 0)}


def test_a_tu_folder_with_values_and_no_features():
    graph = ingest(tu_folder(graph_labels=None, node_labels=None, graph_attributes="0.5\n-2\n"))
    assert graph.collection.graphs.labels.tolist() == [0.5, -2]
    assert graph.nodes.encoding.stand_in == "structure"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"node_labels": "0\n1\n"}, "TOY_node_labels.txt has 2 rows, and needs 5"),
        ({"graph_labels": "yes\nno\n"}, "TOY_graph_labels.txt: .*yes"),
        ({"A": "1, 9\n", "edge_labels": None}, "node"),
        ({"A": "0, 1\n", "edge_labels": None}, "node"),
        ({"A": "1, 3\n", "edge_labels": None}, "in different graphs"),
        ({"graph_indicator": None}, "graph_indicator"),
        ({"graph_labels": None}, "labels"),
    ],
)
def test_a_faulty_tu_folder_is_refused(changes, message):
    with pytest.raises(GraphmillError, match=message):
        run_plan(plan_for(tu_folder(**changes)))


def test_a_faulty_graph6_file_is_refused_by_its_line():
    with pytest.raises(GraphmillError, match="line 2, is not graph6"):
        ingest({"graph6": write("own.g6", "A_\nsource,target\n")})


@pytest.mark.parametrize(
    ("name", "graphs", "nodes", "edges"),
    [
        ("mutag", 188, 3371, 3721),
        ("proteins", 1113, 43471, 81044),
        ("imdb-binary", 1000, 19773, 96531),
    ],
)
def test_real_collections_have_their_published_sizes(mirror, name, graphs, nodes, edges):
    plan = run_plan(plan_for({"from": name}), "download", "ingest")
    graph = read_graph(jobs_of(plan, "ingest")[0].output)
    assert (len(graph.collection.graphs), len(graph.nodes), len(graph.edges.indices) // 2) == (
        graphs,
        nodes,
        edges,
    )


def test_save_graph_keeps_each_edges_features_in_both_directions():
    nodes = pd.DataFrame({"id": list("abc"), "x": [0.5, 1.5, 3.0], "label": list("xyx")})
    edges = pd.DataFrame({"source": list("ca"), "target": list("bb"), "length": [7.5, 2.5]})
    save_graph("graph.h5", edges, nodes, label="label", edge_features=["length"])
    stored = read_graph("graph.h5").edges
    triples = zip(stored.indices, stored.targets(), stored.features[:, 0], strict=True)
    assert set(triples) == {(0, 1, -1), (1, 0, -1), (1, 2, 1), (2, 1, 1)}
