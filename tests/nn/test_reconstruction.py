import pytest
import torch
from support.graphs import assert_same_function, dense, random_adjacency
from torch.nn.functional import binary_cross_entropy_with_logits

from graphmill.nn import gae
from graphmill.nn.gae import all_pairs_loss
from graphmill.sampling.expansion import full_graph_block


def weighted_cross_entropy(a, z):
    """As Kipf and Welling put it: the mean over the matrix, with the links weighted up."""
    cells, links = a.numel(), a.sum()
    mean = binary_cross_entropy_with_logits(
        z @ z.T, a + torch.eye(len(a)), pos_weight=(cells - links) / links
    )
    return mean * cells / (2 * (cells - links))


@pytest.mark.parametrize("rows_at_once", [7, 128])
def test_the_loss_over_all_pairs_is_the_authors(device, monkeypatch, rows_at_once):
    monkeypatch.setattr(gae, "CHUNK_ROWS", rows_at_once)
    edges = random_adjacency()
    block = full_graph_block(edges).to(device)
    assert_same_function(
        lambda z: all_pairs_loss(block, z),
        lambda z: weighted_cross_entropy(dense(edges), z),
        [torch.randn(40, 3)],
        device,
    )


def test_on_a_large_graph_some_nodes_stand_in_for_all(monkeypatch):
    monkeypatch.setattr(gae, "MAX_NODES", 300)
    edges = random_adjacency(600, 3000)
    z = torch.randn(600, 3)
    estimates = torch.stack([all_pairs_loss(full_graph_block(edges), z) for _ in range(20)])
    exact = weighted_cross_entropy(dense(edges), z.double())
    assert estimates.std() > 0
    assert float(estimates.mean()) == pytest.approx(float(exact), rel=0.01)
