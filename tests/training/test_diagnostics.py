import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.graphs import random_adjacency, relation, view_of
from support.methods import sampler_of
from support.studies import plan_of, results, run_plan, write_study

from graphmill.training.diagnostics import batch_statistics, receptive_field_sizes

NO_LABELS = SimpleNamespace(objective=None)
RING = view_of(relation(200, [(node, (node + 1) % 200) for node in range(200)]), features=200)


def test_full_batches_are_exact():
    assert batch_statistics(sampler_of(RING, "full", np.arange(200)), NO_LABELS, 0) == {
        **{"batch_nodes": 200, "batch_edges": 800, "utilisation": 2},
        **{"estimator_error": 0, "estimator_variance": 0, "empty_rows": 0},
    }


def test_empty_rows_on_a_ring():
    sampler = sampler_of(RING, "fastgcn", np.arange(200), layer_size=5, batch_size=20)
    # A row is empty if five draws all miss its two neighbours.
    assert batch_statistics(sampler, NO_LABELS, 0)["empty_rows"] == pytest.approx(0.99**5, abs=0.04)


def test_variance_of_one_neighbour_in_two():
    # (x + 2 y) / 3 or (x + 2 z) / 3 stands for (x + y + z) / 3: a variance of 2/9 against 3/9.
    metadata = batch_statistics(
        sampler_of(RING, "neighbor", np.arange(200), fanout=[1]), NO_LABELS, 0
    )
    assert metadata["estimator_variance"] == pytest.approx(2 / 3, abs=0.08)
    assert metadata["estimator_error"] == pytest.approx(2 / 3, abs=0.08)


def test_a_fixed_subgraph_has_bias_and_no_variance():
    metadata = batch_statistics(sampler_of(RING, "shadow", np.arange(200), size=1), NO_LABELS, 0)
    assert metadata["estimator_variance"] < 1e-9
    assert metadata["estimator_error"] > 0.2


def test_growth_is_exponential_node_wise_and_linear_layer_wise():
    view, targets = view_of(random_adjacency(100_000, 1_000_000)), np.arange(1, 50)
    sizes = receptive_field_sizes(sampler_of(view, "neighbor", targets, fanout=[2]))
    assert all(2.5 < after / before <= 3 for before, after in itertools.pairwise([8, *sizes]))
    ladies = sampler_of(view, "ladies", targets, layer_size=30, estimator="unbiased")
    assert receptive_field_sizes(ladies) == [38, 68, 98, 128, 158, 188]
    assert len(set(receptive_field_sizes(sampler_of(view, "shadow", targets, scope="khop")))) == 1


def test_growth_neither_reads_nor_moves_the_callers_generator():
    sampler = sampler_of(view_of(random_adjacency(300, 6000)), "pass", np.arange(50), fanout=[2])
    sizes = receptive_field_sizes(sampler)
    before = torch.manual_seed(1).get_state()
    assert receptive_field_sizes(sampler) == sizes
    assert torch.equal(torch.get_rng_state(), before)


def test_metis_batches_have_less_entropy_and_more_reuse_than_random_ones(folder):
    keys = {"name": "cluster", "parts": 3, "batch_parts": 1}
    samplers = [keys, keys | {"partition": "random"}, "full"]
    run_plan(plan_of(write_study(models=["gcn"], samplers=samplers, seeds=1)))
    rows = {("random" in row["variant"], row["sampler"]): row for row in results()}
    metis, random, full = rows[False, "cluster"], rows[True, "cluster"], rows[False, "full"]
    assert float(full["label_entropy"]) == pytest.approx(np.log2(3))
    assert float(metis["label_entropy"]) < 0.7 < 1.5 < float(random["label_entropy"])
    assert float(metis["utilisation"]) > 1.5 * float(random["utilisation"])
    assert 0 < float(full["converge_seconds"]) <= float(full["train_seconds"])
    assert "Batch size against depth" in (folder / "reports/study/index.html").read_text()
