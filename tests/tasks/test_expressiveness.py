"""The 1-WL oracle, the task `separate`, and what the generated graphs are meant to show."""

from collections import Counter
from fractions import Fraction
from itertools import combinations_with_replacement
from math import comb
from pathlib import Path
from statistics import fmean

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support.studies import plan_of, results, run_plan, write_study

from graphmill.datasets.readers import trees
from graphmill.graph.build import build_graph, disjoint_union
from graphmill.ops.cpu.refinement import graph_colours
from graphmill.training.description import adjusted_homophily

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]
SCORING = ("download", "ingest", "split", "precompute", "train", "manifest", "report")


def run_separate(dataset, *models):
    """For each model, the pairs that it confuses and those that it tells apart beyond 1-WL."""
    study = write_study(models=models, dataset=dataset, seeds=1, training={"epochs": 1})
    plan = run_plan(plan_of(study), *SCORING)
    rows = {(row["model"], row["variant"]): row for row in results()}
    listed = (
        plan.jobs["data/studies/study.json"].settings.datasets[0].model_dump()["configurations"]
    )
    own = [rows[c["model"], c["variant"]] for c in listed]
    return [(float(row["test_confused_pairs"]), float(row["test_pairs_beyond_wl"])) for row in own]


@pytest.mark.filterwarnings("ignore:The hashes produced")
@pytest.mark.parametrize("colours", [1, 2])
def test_refinement_agrees_with_networkx(colours):
    random, graphs = np.random.default_rng(0), nx.graph_atlas_g()[1:209] * 2
    colourings = [random.integers(colours, size=len(graph)) for graph in graphs]
    pairs = [np.array(graph.edges, int).reshape(-1, 2) for graph in graphs]
    union = disjoint_union(pairs, [np.eye(colours)[own] for own in colourings])
    ours, hashes = (
        graph_colours(union.edges, union.nodes.features, union.collection.graph_index),
        [],
    )
    for graph, own in zip(graphs, colourings, strict=True):
        nx.set_node_attributes(graph, dict(enumerate(map(str, own))), "colour")
        hashes.append(nx.weisfeiler_lehman_graph_hash(graph, node_attr="colour", iterations=12))
    assert len(set(ours)) == len(set(hashes)) == len(set(zip(ours, hashes, strict=True))) < 416


def test_a_sum_separates_the_multisets_that_mean_and_max_confuse():
    sets = [Counter(m) for n in range(1, 5) for m in combinations_with_replacement("rgb", n)]
    shares = Counter(tuple(Fraction(m[c], m.total()) for c in "rgb") for m in sets)
    kinds = Counter(frozenset(m) for m in sets)
    aggregations = [{"name": "gin"}, {"name": "sage"}, {"name": "sage", "aggregator": "pool"}]
    rows = run_separate(
        {"from": "generated-multisets"}, *(a | {"readout": "max"} for a in aggregations)
    )
    confused = [sum(comb(n, 2) for n in groups.values()) for groups in (shares, kinds)]
    assert [pairs for pairs, _ in rows] == [0, *confused]


def test_a_hexagon_and_two_triangles_take_more_than_message_passing():
    graphs = [nx.cycle_graph(6), nx.disjoint_union(*[nx.cycle_graph(3)] * 2), nx.path_graph(6)]
    Path("own.g6").write_bytes(b"".join(nx.to_graph6_bytes(g, header=False) for g in graphs))
    models = ["wl", "gin", "pna", "gnnak", {"name": "gin", "positional": "walk"}]
    assert run_separate({"graph6": "own.g6"}, *models) == [(1, 0)] * 3 + [(0, 1)] * 2
    run_plan(plan_of("study.yaml"))
    table = pd.read_parquet("reports/study/small/predictions.parquet")
    assert table.wl_class[0] == table.wl_class[1] != table.wl_class[2]


def test_rounding_tells_no_graph_from_a_renumbered_copy():
    random, lines = np.random.default_rng(0), []
    for seed in range(20):
        adjacency = nx.to_numpy_array(nx.gnp_random_graph(40, 0.3, seed=seed))
        for order in (np.arange(40), random.permutation(40)):
            lines.append(nx.to_graph6_bytes(nx.Graph(adjacency[order][:, order]), header=False))
    Path("own.g6").write_bytes(b"".join(lines))
    rows = run_separate({"graph6": "own.g6"}, "gin", "gcn", "pna", "gnnak", "chebnet", "mpnn")
    assert {beyond for _, beyond in rows} == {0}
    assert rows[0] == (20, 0)


def test_gin_confuses_the_312_pairs_of_graph8c_that_wl_does(mirror):
    rows = run_separate({"from": "graph8c"}, "wl", {"name": "gin", "readout": "max"})
    assert rows == [(312, 0)] * 2


def test_gin_is_at_chance_on_csl_without_positions(mirror):
    models = ["gin", {"name": "gin", "positional": "walk"}]
    keys = {"samplers": ["minibatch"], "training": {"epochs": 100}, "seeds": 1}
    run_plan(plan_of(write_study(models=models, dataset={"from": "csl"}, **keys)), *SCORING)
    positioned, plain = (float(row["test"]) for row in results())
    assert plain == pytest.approx(0.1)
    assert positioned > 0.9


@pytest.mark.parametrize(("levels", "stem"), [(3, 0), (1, 2)])
def test_a_root_has_the_value_of_the_leaf_with_its_key(levels, stem):
    forest = trees.read(trees.Settings(trees=5, levels=levels, stem=stem), [])
    graph, labels = nx.DiGraph(forest.edges.to_scipy()), forest.nodes.labels
    keys, values, queries = np.split(forest.nodes.features.toarray(), 3, axis=1)
    assert (labels >= 0).sum() == 5
    for root in np.flatnonzero(labels >= 0):
        leaves = list(nx.descendants_at_distance(graph, root, levels + stem))
        assert len(leaves) == 2**levels
        assert (queries[root] @ keys[leaves].T @ values[leaves]).tolist() == np.eye(2**levels)[
            labels[root]
        ].tolist()


def test_adjusted_homophily_is_the_assortativity_of_the_labelled_nodes():
    graph = nx.planted_partition_graph(3, 20, 0.3, 0.1, seed=0)
    labels = np.where(np.arange(60) % 7 == 0, -1, np.arange(60) // 20)
    ours = build_graph(*np.array(graph.edges).T, np.ones((60, 1)), labels, range(3))
    subgraph = graph.subgraph(np.flatnonzero(labels >= 0))
    expected = nx.attribute_assortativity_coefficient(subgraph, "block")
    assert adjusted_homophily(ours.nodes, ours.edges) == pytest.approx(expected)


def test_depth_smooths_a_plain_gcn_and_not_one_with_pairnorm():
    kinds = [
        {"normalisation": kind, "depth": depth} for kind in ("none", "pair") for depth in (2, 8, 32)
    ]
    models = [{"name": "gcn", "width": 16, "dropout": 0.0} | own for own in kinds]
    run_plan(
        plan_of(
            write_study(
                models=models, dataset={"from": "karate"}, training={"epochs": 30, "keep": "last"}
            )
        ),
        *SCORING,
    )
    spread = {
        (pair, deep): fmean(
            float(row["embedding_spread"])
            for row in results()
            if ("pair" in row["variant"]) == pair and ("depth=32" in row["variant"]) == deep
        )
        for pair in (False, True)
        for deep in (False, True)
    }
    assert spread[False, True] < 0.1 * min(spread[False, False], spread[True, True])
    page = Path("reports/study/index.html").read_text(encoding="utf-8")
    assert "embedding spread" in page
    assert "Embedding map, untrained" in page
