"""Lists, scorers and their metrics against dense references."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.metrics import ndcg_score
from support.graphs import assert_close, assert_same_function, random_adjacency
from support.methods import method_of

from graphmill.nn.decoders import decode
from graphmill.nn.network import Pairing, Shape
from graphmill.ranking import paths
from graphmill.ranking.decoded import DecoderScorer
from graphmill.ranking.evaluation import metrics_per_link, metrics_per_user
from graphmill.ranking.products import EmbeddingScorer, ProductScorer
from graphmill.ranking.queries import Catalogue, Queries, link_matrix, node_queries, preferences
from graphmill.ranking.scorer import pair_scores, top_lists

COUNT = 40
EDGES = random_adjacency(COUNT)
NODES = np.arange(COUNT)
ALL_PAIRS = np.argwhere(np.ones((COUNT, COUNT)))
QUERIES = node_queries(NODES, COUNT, EDGES.neighbours)
CATALOGUE = Catalogue(range(5, COUNT), np.random.default_rng(0).permutation(COUNT))
VECTORS = np.random.default_rng(0).standard_normal((COUNT, 4), np.float32)


def reference_lists(scores, k, floor=-np.inf):
    """Rank by score and then by popularity. Scores not above the floor are ignored."""
    is_excluded = QUERIES.excluded.toarray() > 0
    return [
        sorted(
            (v for v in CATALOGUE.items if not is_excluded[u, v]),
            key=lambda v: (-row[v] if row[v] > floor else np.inf, -CATALOGUE.popularity[v]),
        )[:k]
        for u, row in enumerate(scores)
    ]


def item_lists(lists):
    return [row[row >= 0].tolist() for row in lists.items]


@pytest.mark.parametrize("k", [3, 100])
@pytest.mark.parametrize("forms", ["ss", "sd", "ds", "dd"])
def test_a_product_lists_the_best_and_then_the_most_popular(forms, k, monkeypatch):
    monkeypatch.setattr("graphmill.ranking.queries.VALUES_AT_ONCE", 300)
    a = EDGES.neighbours
    scorer = ProductScorer([a if form == "s" else a.toarray() for form in forms])
    scores = (a @ a).toarray()
    lists = top_lists(scorer, QUERIES, CATALOGUE, k)
    assert item_lists(lists) == reference_lists(scores, k, floor=0)
    expected = np.take_along_axis(scores, lists.items, 1)
    assert np.array_equal(
        lists.scores, np.where((expected > 0) & (lists.items >= 0), expected, -np.inf)
    )
    assert_close(pair_scores(scorer, ALL_PAIRS[::-1], COUNT, False), scores.ravel()[::-1].copy())


@pytest.mark.parametrize("dense", [False, True])
def test_a_product_takes_little_memory_where_users_far_outnumber_items(dense, monkeypatch):
    monkeypatch.setattr("graphmill.ranking.queries.VALUES_AT_ONCE", 10**5)
    n_nodes = 4000
    pairs = np.column_stack([np.arange(20, n_nodes), np.arange(20, n_nodes) % 3])
    had = link_matrix(pairs, n_nodes, symmetric=True)
    items = sparse.eye_array(n_nodes, 20, dtype=np.float32, format="csr")
    scorer = ProductScorer(
        [items, np.ones((20, 20), np.float32), items.T.tocsr()] if dense else [had, had]
    )
    queries = Queries(pairs[:, 0], had[20:], had[20:])
    catalogue = Catalogue(range(20), np.zeros(n_nodes))
    scorer.best_items(queries.take(slice(1)), catalogue, 5)
    tracemalloc.start()
    scorer.best_items(queries, catalogue, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_nodes**2 / 4


@pytest.mark.parametrize("most_exact", [0, 10**10])
def test_the_nearest_vectors_with_and_without_an_index(most_exact, monkeypatch):
    monkeypatch.setattr("graphmill.ranking.products.MAX_EXACT_SCORES", most_exact)
    lists = top_lists(EmbeddingScorer(VECTORS), QUERIES, CATALOGUE, 5)
    assert item_lists(lists) == reference_lists(VECTORS @ VECTORS.T, 5)


@pytest.mark.parametrize("directed", [False, True])
def test_path_columns_equal_their_sums(directed):
    edges = random_adjacency(COUNT, weighted=True, directed=directed)
    sent = edges.to_scipy().toarray().T
    a = ((sent + sent.T) > 0) * 1.0
    d = a.sum(1).clip(1)
    logs = np.log1p(np.maximum(sent, sent.T))
    walk = logs / logs.sum(1, keepdims=True).clip(1e-9)
    common = a @ a
    others = 1 - np.eye(COUNT)
    resource = a / d @ a
    rarity = a / np.log(d.clip(2)) @ a
    third = resource * others / d @ a
    arcs = (sent > 0) * 1.0, (sent.T > 0) * 1.0
    expected = [
        *(common, rarity, resource, walk @ walk),
        a * common / d / np.sqrt(d[:, None]) @ a,
        *(first / d @ second for first in arcs for second in arcs),
        *(third, rarity * others / np.sqrt(d) @ a, common**2 * others / d / d[:, None] @ a),
        third * others / d @ a,
        arcs[1] > arcs[0],
    ]
    columns, maxima = paths.Paths(edges).columns(NODES, sparse.csr_array(np.ones((COUNT, COUNT))))
    assert_close(columns, np.stack(expected, 2).reshape(-1, paths.N_FEATURES))
    assert_close(maxima[:, paths.RESOURCE], (resource * others * (1 - a)).max(1))


def test_paths_retrieve_the_best_by_resource_allocation():
    graph = nx.from_scipy_sparse_array(EDGES.neighbours)
    is_candidate = paths.Paths(EDGES).candidates(QUERIES, CATALOGUE, 4).toarray() > 0
    assert not (is_candidate & (QUERIES.excluded.toarray() > 0)).any()
    assert not is_candidate[:, :5].any()
    for u in range(COUNT - 1):
        free = [(u, v) for v in CATALOGUE.items if v != u and v not in graph[u]]
        scores = {v: score for _, v, score in nx.resource_allocation_index(graph, free)}
        fourth = sorted(scores.values())[-4]
        assert all(is_candidate[u, v] for v, score in scores.items() if score > fourth + 1e-6)


def ncn_decoder(symmetric):
    torch.manual_seed(0)
    method = method_of("ncn", {"embedding": 4}, "masked")
    return method.decoder(Shape(6, 4, Pairing(None, symmetric, not symmetric)))


@pytest.mark.parametrize("symmetric", [True, False])
def test_ncn_reads_the_sum_over_the_common_neighbours(symmetric, device):
    pairs = ALL_PAIRS[::7]
    a = torch.from_numpy(EDGES.neighbours.toarray()).double()
    decoder = ncn_decoder(symmetric).to(device)
    exact = ncn_decoder(symmetric).double()

    def reference(z):
        u, v = pairs.T
        return exact(z[u], z[v], (a[u] * a[v]) @ (z + exact.m(z)))

    def ours(z):
        return decode(z, decoder, pairs, edges=EDGES)

    assert_same_function(ours, reference, [torch.from_numpy(VECTORS)], device)


def test_what_a_decoder_does_not_retrieve_is_not_listed(monkeypatch):
    z = torch.from_numpy(VECTORS)
    decoder = ncn_decoder(True)
    with torch.no_grad():
        scores = decode(z, decoder, ALL_PAIRS, edges=EDGES).reshape(COUNT, COUNT).numpy()
    scorer = DecoderScorer(z, decoder, EDGES)
    assert item_lists(top_lists(scorer, QUERIES, CATALOGUE, 3)) == reference_lists(scores, 3)

    for name, value in (
        ("decoded.SMALL_CATALOGUE", 0),
        ("decoded.MIN_CANDIDATES", 1),
        ("products.MIN_CANDIDATES", 1),
    ):
        monkeypatch.setattr(f"graphmill.ranking.{name}", value)
    is_candidate = scorer.candidates(QUERIES, CATALOGUE, 3).toarray() > 0
    expected = reference_lists(np.where(is_candidate, scores, -np.inf), 3)
    assert (
        item_lists(top_lists(scorer, QUERIES, CATALOGUE, 3))
        == expected
        != reference_lists(scores, 3)
    )


def test_metrics_match_their_definitions():
    hits = np.array([[0, 1, 1], [0, 0, 0], [1, 0, 0]], bool)
    sizes = np.array([5, 1, 1])
    assert metrics_per_link(hits, sizes) == pytest.approx(
        {"recall": 3 / 7, "mrr": (1 / 2 + 1 / 3 + 1) / 7}
    )
    relevant = np.hstack([hits, np.arange(3) < (sizes - hits.sum(1))[:, None]])
    assert metrics_per_user(hits, sizes) == pytest.approx(
        {
            "ndcg": ndcg_score(relevant, np.tile(-np.arange(6), (3, 1)), k=3),
            "recall": (2 / 5 + 1) / 3,
            "precision": 1 / 3,
            "hit_rate": 2 / 3,
            "mrr": 1 / 2,
        }
    )


def test_the_last_rating_counts_and_other_weights_add():
    pairs = np.array([[0, 1], [0, 2], [0, 1]])
    weights = np.array([5, 3, 1], np.float32)
    assert_close(preferences(pairs, weights, 4, (3, 3)).toarray()[0], [0, -0.5, 0.5])
    assert_close(preferences(pairs, weights, None, (3, 3)).toarray()[0], [0, np.log2(7), 2])
    assert_close(preferences(pairs, None, None, (3, 3)).toarray()[0], [0, np.log2(3), 1])
