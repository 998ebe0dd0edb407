import csv
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from support.studies import jobs_of, plan_of, run_plan, write_study

from graphmill.datasets.catalogue import catalogue
from graphmill.datasets.pickles import load_object, load_pickle
from graphmill.datasets.readers import communities
from graphmill.errors import GraphmillError
from graphmill.storage.graphs import read_graph

real_data = pytest.mark.usefixtures("mirror")
# Nodes, edges, features and classes, as the sources publish them.
SIZES = {
    "karate": (34, 78, 34, 2),
    "cora": (2708, 5278, 1433, 7),
    "citeseer": (3327, 4552, 3703, 6),
    "citation-dblp": (17716, 52867, 1639, 4),
    "amazon-photo": (7650, 119081, 745, 8),
    "amazon-computers": (13752, 245861, 767, 10),
    "blogcatalog": (5196, 171743, 8189, 6),
    "flickr-attributed": (7575, 239738, 12047, 9),
    "tolokers": (11758, 519000, 10, 2),
    "squirrel-filtered": (2223, 46998, 2089, 5),
    "chameleon-filtered": (890, 8854, 2325, 5),
    "actor": (7600, 26659, 932, 5),
    "texas": (183, 279, 1703, 5),
    "facebook-pages": (22470, 170823, 4714, 4),
    "twitch-ptbr": (1912, 31299, 3169, 2),
    "wiki-chameleon": (2277, 31371, 3132, 0),
    "ogbl-ddi": (4267, 1067911, 1, 0),
    "com-dblp": (317080, 1049866, 1, 0),
}


def ingest(name):
    plan = plan_of(write_study(models=["mlp"], dataset={"from": name}))
    return read_graph(jobs_of(run_plan(plan, "download", "ingest"), "ingest")[0].output)


def generate(**keys):
    return communities.read(communities.Settings(**keys), [])


def test_every_download_is_pinned_or_called_unverified():
    for entry in catalogue().values():
        if not entry.verified:
            assert "nverified" in entry.description
            continue
        assert bool(entry.url) == bool(entry.files)
        assert not entry.url or re.fullmatch(
            rf"https://[^/]+/{entry.mirror}/[0-9a-f]{{40}}", entry.url
        )
        assert all(re.fullmatch("[0-9a-f]{64}", sha256) for sha256 in entry.files.values())


@pytest.mark.parametrize("name", SIZES)
@pytest.mark.slow
def test_graph_has_its_published_size(folder, request, name):
    if catalogue()[name].files:
        request.getfixturevalue("mirror")
    graph = ingest(name)
    nodes, matrix = graph.nodes, graph.edges.to_scipy()
    assert (len(nodes), matrix.nnz / 2, nodes.features.shape[1], len(nodes.classes or [])) == SIZES[
        name
    ]
    assert (matrix != matrix.T).nnz == 0
    assert nodes.is_labelled.any() == (catalogue()[name].task == "node")
    assert {split: len(roles) for split, roles in nodes.splits.items()} == catalogue()[
        name
    ].official


@real_data
@pytest.mark.parametrize(
    ("name", "split", "sizes"),
    [
        ("cora", "public", [140, 500, 1000]),
        ("cora", "full", [1208, 500, 1000]),
        ("citeseer", "public", [120, 500, 1000]),
        ("tolokers", "public", [5879, 2939, 2940]),
    ],
)
def test_official_splits(folder, name, split, sizes):
    nodes = ingest(name).nodes
    for roles in nodes.splits[split]:
        assert np.bincount(roles)[1:].tolist() == sizes
        assert nodes.is_labelled[roles > 0].all()


@real_data
@pytest.mark.filterwarnings("ignore")
def test_citeseer_equals_pygs_reading(folder):
    from torch_geometric.io import read_planetoid_data

    nodes, theirs = (
        ingest("citeseer").nodes,
        read_planetoid_data("data/raw/citeseer/data", "citeseer"),
    )
    assert np.array_equal(nodes.features.toarray(), theirs.x)
    assert np.count_nonzero(~nodes.is_labelled) == 15
    assert np.array_equal(nodes.labels[nodes.is_labelled], theirs.y[nodes.is_labelled])
    assert np.array_equal(nodes.splits["public"][0] == 3, theirs.test_mask)


@real_data
def test_twitch_rows_follow_new_id(folder):
    nodes, raw = ingest("twitch-ptbr").nodes, Path("data/raw/twitch-ptbr/input")
    active = json.loads((raw / "features/PTBR.json").read_text())
    for row in csv.DictReader((raw / "target/PTBR_target.csv").read_text().splitlines()):
        node = int(row["new_id"])
        assert nodes.classes[nodes.labels[node]] == row["mature"]
        assert set(nodes.features[[node]].indices) == set(active[row["new_id"]])
    assert nodes.features.max() == 1


def test_digits_are_joined_to_their_nearest(folder):
    graph, (pixels, labels) = ingest("digits"), load_digits(return_X_y=True)
    assert np.array_equal(graph.nodes.labels, labels)
    for image in (0, 900, 1796):
        distances = np.linalg.norm(pixels - pixels[image], axis=1)
        joined = graph.edges.to_scipy()[[image]].indices
        assert np.array_equal(np.sort(distances[joined])[:10], np.sort(distances)[1:11])


def test_generated_graph_has_communities_and_hubs():
    graph = generate(nodes=20_000, degree=10, classes=5, mixing=0.25)
    edges, labels = graph.edges, graph.nodes.labels
    assert 8 < edges.weighted_degrees.mean() <= 10  # hubs draw some edges twice
    assert edges.weighted_degrees.max() > 20 * np.median(edges.weighted_degrees)
    agreeing = np.mean(labels[edges.indices] == labels[edges.targets()])
    assert agreeing == pytest.approx(0.75 + 0.25 / 5, abs=0.03)
    assert np.mean(labels[1:] == labels[:-1]) == pytest.approx(1 / 5, abs=0.02)


def test_generator_is_seeded_and_takes_any_size():
    first, again, other = (generate(nodes=200, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first.edges.indices, again.edges.indices)
    assert np.array_equal(first.nodes.features, again.nodes.features)
    assert not np.array_equal(first.edges.indices, other.edges.indices)
    assert len(generate(nodes=2).nodes) == 2
    assert len(generate(degree=0).edges.indices) == 0


class WritesAFile:
    def __reduce__(self):
        return Path.touch, (Path("written"),)


def test_a_pickle_off_the_allow_list_is_refused(folder):
    with pytest.raises(GraphmillError, match="allow-list"):
        load_pickle(pickle.dumps(WritesAFile()))
    np.savez("a.npz", item=np.array(WritesAFile()))
    with pytest.raises(GraphmillError, match="allow-list"):
        load_object(Path("a.npz"), "item")
    assert not Path("written").exists()
