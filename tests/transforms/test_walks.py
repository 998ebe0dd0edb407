"""Paths, walks with restart, hard negatives, skip-gram and the contents made from it."""

from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy.stats import chisquare
from support.graphs import dense, normalised, random_adjacency, relation, view_of

from graphmill.ops.cpu.paths import Walker
from graphmill.ops.cpu.random import key_of
from graphmill.transforms import contents, hard_negatives, restart, walks
from graphmill.transforms.skipgram import deepwalk_embeddings


def typed_view(edges, sizes):
    return replace(view_of(edges), types=np.repeat(np.arange(len(sizes), dtype=np.int16), sizes))


def bipartite(boards=15, items=40):
    pairs = np.random.default_rng(0).integers([boards, items], size=(150, 2)) + np.array(
        [0, boards]
    )
    return typed_view(relation(boards + items, pairs), [boards, items])


def row(arrays, node, name="indices"):
    return arrays[name][arrays["indptr"][node] : arrays["indptr"][node + 1]]


def pagerank(edges, node, chance):
    """Visits after each step of a walk that returns with that chance."""
    p = normalised(dense(edges), "mean", False).numpy()
    return np.linalg.solve(np.eye(len(p)) - (1 - chance) * p.T, p[node])


def test_paths_follow_the_weights_and_stop_at_a_dead_end():
    edges = relation(4, [(1, 0), (2, 0), (3, 1)], [3, 1, 1], directed=True)
    paths = Walker(edges).paths(np.zeros(4000, int), 3, key_of(0))
    kinds, counts = np.unique(paths, axis=0, return_counts=True)
    assert kinds.tolist() == [[0, 1, 3, -1], [0, 2, -1, -1]]
    assert chisquare(counts, [3000, 1000]).pvalue > 0.01


def test_item_board_item_walks_count_items_in_their_exact_proportions():
    view = bipartite()
    found, p = walks.compute(view, 20_000, 2, 100), normalised(dense(view.edges), "mean", False)
    exact = (p @ p).fill_diagonal_(0)[20].numpy()
    assert set(row(found, 20)) == set(np.flatnonzero(exact)) <= set(range(15, 55))
    assert row(found, 20, "weights") == pytest.approx(exact[row(found, 20)] / exact.sum(), abs=0.01)


@pytest.mark.slow
def test_restart_keeps_each_types_nodes_of_highest_pagerank():
    view = typed_view(random_adjacency(weighted=True), [20, 17, 3])
    found = restart.compute(view, [4, 2], 200_000, 0.5)
    for node in (3, 25):
        ranks = pagerank(view.edges, node, 0.5)
        ranks[node] = 0
        best = [np.sort(ranks[view.types == t])[::-1][:k] for t, k in enumerate([4, 2, 2])]
        expected = np.concatenate(best)
        assert ranks[row(found, node)] == pytest.approx(expected[expected > 0], rel=0.05)
    assert not len(row(found, 39))


def test_quotas_keep_a_common_type_from_crowding_out_a_rare_one():
    view = typed_view(relation(52, [(0, leaf) for leaf in range(1, 52)]), [51, 1])
    assert 51 in row(restart.compute(view, [3, 1], 40, 0.5), 0)
    assert 51 not in row(restart.compute(replace(view, types=None), [4], 40, 0.5), 0)


def test_hard_negatives_are_items_from_the_band_of_ranks():
    view = bipartite()
    drawn, ranks = (
        hard_negatives.compute(view, [2000, 4000])["nodes"],
        pagerank(view.edges, 20, hard_negatives.RESTART_PROBABILITY),
    )
    ranks[[*range(15), 20]] = 0
    order = np.argsort(-ranks)[: np.count_nonzero(ranks > 1e-9)].tolist()
    # The walk finds under 40 items, so the band is the later half of them.
    places = [order.index(node) / len(order) for node in drawn[20]]
    assert 0.35 < min(places) < 0.6 < 0.85 < max(places)


def test_walks_are_the_same_on_one_thread_and_on_two():
    def everything(threads):
        numba.set_num_threads(threads)
        view = bipartite()
        made = restart.compute(view, [3], 50, 0.5) | hard_negatives.compute(view, [2, 9])
        return made | contents.compute(view, 8)

    one, two = everything(1), everything(2)
    assert all(np.array_equal(one[name], two[name]) for name in one)


def test_skip_gram_puts_a_clique_together():
    pairs = [(u, v) for u in range(24) for v in range(u) if u // 8 == v // 8] + [(0, 8), (9, 16)]
    vectors = deepwalk_embeddings(relation(25, pairs), 16, 20, 20, 3, seed=0)
    assert not vectors[24].any()
    unit = vectors[:24] / np.linalg.norm(vectors[:24], axis=1, keepdims=True)
    nearest = np.argsort(-unit @ unit.T, axis=1)[:, :8]
    assert (nearest // 8 == np.arange(24)[:, None] // 8).all()


def test_a_new_node_takes_its_contents_from_its_neighbours():
    view = bipartite()
    visible = np.arange(55) != 20
    kept = visible[view.edges.indices] & visible[view.edges.targets()]
    learned = contents.compute(replace(view, edges=view.edges.keep(kept), visible=visible), 4)
    assert not learned["vectors"][20].any()
    parts = contents.content_vectors(view, **learned).reshape(55, 5, 4) / 2
    mean = (dense(view.edges).numpy() @ parts[:, 0])[20]
    assert parts[20, 0] == pytest.approx(mean / np.linalg.norm(mean), abs=1e-5)
    assert parts[20, 1] == pytest.approx(parts[20, 0], abs=1e-5)
    assert not parts[20, 2].any()
