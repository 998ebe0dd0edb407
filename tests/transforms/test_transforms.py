import itertools
from dataclasses import replace

import numba
import numpy as np
import pytest
import torch
from scipy import sparse
from support.graphs import assert_close, dense, normalised, random_adjacency, relation, view_of
from support.studies import jobs_of, plan_of, run_plan, write_study

from graphmill.datasets.readers import communities
from graphmill.storage.artifact import Artifact
from graphmill.storage.graphs import read_graph
from graphmill.transforms import graclus, metis, propagation, random, walks


def walk_matrix(view, **options):
    found = walks.compute(view, **options)
    parts = (found["weights"], found["indices"], found["indptr"])
    return sparse.csr_array(parts, (view.edges.n_nodes,) * 2).toarray()


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_propagation_is_a_matrix_power(residual, store):
    view = view_of(random_adjacency(weighted=True), features=300)
    a, x = (
        normalised(dense(view.edges), "symmetric", True),
        torch.from_numpy(view.features).double(),
    )
    a = (a + torch.eye(40)) / 2 if residual else a
    found = propagation.compute(replace(view, features=store(view.features)), 3, True, residual)
    assert_close(found["features"], a.matrix_power(3) @ (x / x.abs().sum(1, keepdim=True)), 1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_visit_counts_converge_on_the_walks_distribution(weighted):
    view = view_of(random_adjacency(12, 30, weighted=weighted, directed=True))
    step = normalised(dense(view.edges), "mean", False)
    visits = sum(step.matrix_power(length) for length in (1, 2, 3)).fill_diagonal_(0)
    found = walk_matrix(view, walks=40_000, length=3, neighbours=12)
    assert_close(found, normalised(visits, "mean", False), 0.006)


def test_the_most_visited_are_kept_and_renormalised():
    view = view_of(random_adjacency())
    everything = walk_matrix(view, walks=300, length=2, neighbours=40)
    top = walk_matrix(view, walks=300, length=2, neighbours=3)
    for kept, counts in zip(top[:-1], everything[:-1], strict=True):
        assert np.count_nonzero(kept) == 3
        assert counts[kept > 0].min() >= counts[kept == 0].max()
        assert_close(kept[kept > 0], counts[kept > 0] / counts[kept > 0].sum())


def test_a_walk_stops_at_the_end_of_a_chain():
    chain = view_of(relation(3, [(0, 1), (1, 2)], directed=True))
    found = walk_matrix(chain, walks=5, length=4, neighbours=5)
    assert found.tolist() == [[0, 0, 0], [1, 0, 0], [0.5, 0.5, 0]]


def test_walks_are_the_same_on_two_threads():
    view, options = view_of(random_adjacency()), {"walks": 9, "length": 3, "neighbours": 4}
    alone = walk_matrix(view, **options)
    numba.set_num_threads(2)
    assert np.array_equal(walk_matrix(view, **options), alone)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("method", [metis, graclus])
def test_cliques_are_found_even_along_one_way_edges(directed, method):
    cliques = [pair for n in range(4) for pair in itertools.combinations(range(n, 40, 4), 2)]
    parts = method.compute(view_of(relation(40, [*cliques, (0, 1), (1, 2)], directed=directed)), 4)
    assert sorted(parts[:4]) == [0, 1, 2, 3]
    assert np.array_equal(parts, np.tile(parts[:4], 10))


@pytest.mark.parametrize(("wanted", "made"), [(1, 1), (40, 40), (500, 40)])
@pytest.mark.parametrize("method", [metis, graclus, random])
def test_parts_are_numbered_without_gaps(wanted, made, method):
    assert set(method.compute(view_of(random_adjacency()), wanted)) == set(range(made))


def test_graclus_ends_where_no_move_lowers_the_normalised_cut():
    view = view_of(communities.read(communities.Settings(nodes=400, classes=4), []).edges)
    a = dense(view.edges).numpy()

    def cut(parts):
        members = np.eye(4)[parts]
        return 4 - (np.diag(members.T @ a @ members) / (a.sum(0) @ members)).sum()

    parts = graclus.compute(view, 4)
    assert cut(parts) < 1.05 * cut(metis.compute(view, 4)) < cut(random.compute(view, 4)) / 2
    for node, other in zip(*a[:60].nonzero(), strict=True):
        assert cut(np.where(np.arange(400) == node, parts[other], parts)) >= cut(parts) - 1e-9


def test_cluster_stage_records_cut_and_balance(folder):
    study = write_study(models=["gcn"], samplers=[{"name": "cluster", "parts": 3}])
    (job,) = jobs_of(run_plan(plan_of(study), "ingest", "cluster"), "cluster")
    artifact, a = Artifact(job.output), dense(read_graph(job.inputs["graph"]).edges).numpy()
    members = np.eye(3)[artifact["parts"]]
    cut = (a.sum() - np.trace(members.T @ a @ members)) / 2
    assert artifact.metadata == pytest.approx(
        {"parts": 3, "cut_edges": cut, "cut_share": 2 * cut / a.sum()}
        | {"balance": members.sum(0).max() / 100}
    )
    assert artifact.metadata["cut_share"] < 0.4
    assert artifact.cost["seconds"] > 0
