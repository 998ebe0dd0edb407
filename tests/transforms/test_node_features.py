"""The columns that trees and networks derive from features, edges and labels."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from support.graphs import assert_close, dense, random_adjacency, relation, view_of

from graphmill.estimators.network_inputs import FeatureTransformer
from graphmill.settings.model import ModelSettings
from graphmill.transforms import graph_features
from graphmill.transforms.compression import fit_compression
from graphmill.transforms.graph_features import Neighbourhoods


@pytest.mark.parametrize(
    ("name", "reduce"),
    [("mean", np.mean), ("maximum", np.max), ("minimum", np.min), ("std", np.std)],
)
def test_aggregates_are_numpys_of_each_nodes_neighbours(name, reduce):
    view = view_of(random_adjacency(directed=True))
    rows = view.edges.to_scipy().tolil().rows
    expected = [reduce(view.features[row], axis=0) if row else np.zeros(6) for row in rows]
    assert_close(getattr(Neighbourhoods(view.edges), name)(view.features), np.array(expected), 1e-3)


def test_structure_matches_networkx(monkeypatch):
    monkeypatch.setattr(graph_features, "PAGERANK_STEPS", 100)
    karate = nx.karate_club_graph()
    found = graph_features.structural_features(Neighbourhoods(relation(34, list(karate.edges))))
    assert_close(np.expm1(found[:, 0]), [degree for _, degree in karate.degree])
    ranks = nx.pagerank(karate, weight=None, tol=1e-9)
    assert_close(np.expm1(found[:, 2]) / 34, list(ranks.values()))
    assert_close(found[:, 3], list(nx.clustering(karate).values()))


def test_the_spectrum_is_that_of_the_regularised_adjacency(monkeypatch):
    monkeypatch.setattr(graph_features, "N_ITERATIONS", 60)
    edges = relation(60, list(nx.planted_partition_graph(3, 20, 0.7, 0.05, seed=0).edges))
    a = dense(edges).numpy()
    scale = (a.sum(1) + a.sum(1).mean()) ** -0.5
    vectors = np.linalg.eigh(scale[:, None] * a * scale)[1][:, -3:]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = graph_features.fit_spectrum(view_of(edges), 3)
    assert_close(found @ found.T / 3, vectors @ vectors.T, 1e-3)


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_array])
def test_wide_features_are_projected_and_numbers_kept(matrix):
    random = np.random.default_rng(0)
    documents = random.random((4, 50)) < 0.3
    words = documents[np.arange(40) % 4][:, ~documents.all(axis=0)]
    features = np.column_stack([random.normal(size=40), words]).astype(np.float32)
    view = replace(view_of(random_adjacency()), features=matrix(features))
    x = fit_compression(view, 4)(view.features)
    assert_close(x[:, 0], features[:, 0])
    # The words have rank 4, so nothing of them is lost but their scale.
    products, expected = x[:, 1:] @ x[:, 1:].T, features[:, 1:] @ features[:, 1:].T
    assert_close(products / products.max(), expected / expected.max(), 1e-3)


def test_piecewise_features_rise_through_one_octile_after_another():
    view = replace(view_of(random_adjacency(81)), features=np.arange(1, 82, dtype="f4")[:, None])
    inputs = FeatureTransformer(ModelSettings(piecewise=True), {})
    inputs.fit(view, {})
    assert inputs(view).features[25].tolist() == [26, 1, 1, 0, -1, -1, -1, -1, -1]


def test_the_features_of_a_nodes_edges_reach_any_network():
    edges = relation(3, [(0, 2), (1, 2)], directed=True)
    edges = replace(edges, features=np.array([[1], [4]], np.float32))
    assert graph_features.edge_summary(edges)[:, 1].tolist() == [0, 0, 2.5]
