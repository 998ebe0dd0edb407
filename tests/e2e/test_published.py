"""The shipped studies reach the papers' scores, here on fewer seeds."""

from dataclasses import replace
from statistics import fmean

import pytest
from support.studies import results, run_plan

from graphmill.study.default_run import select_studies
from graphmill.study.plan import Plan

pytestmark = pytest.mark.slow


def mean_metrics(name, dataset, models, seeds):
    """The mean test metric of the first configuration of each model."""
    (study,) = select_studies(name)
    on_dataset = [c for c in study.configurations if c.problem.name == dataset]
    first_ones = [next(c for c in on_dataset if c.model_name == model) for model in models]
    plan = Plan([replace(study, configurations=first_ones, seeds=seeds)])
    run_plan(plan, "download", "ingest", "split", "precompute", "train", "manifest", "report")
    rows = results(name)
    return [fmean(float(row["test"]) for row in rows if row["model"] == model) for model in models]


# A seed's accuracy varies by about 0.008.
@pytest.mark.parametrize(
    ("dataset", "published", "seeds", "tolerance"),
    [
        ("cora", {"gcn": 0.815, "sgc": 0.810}, 4, 0.015),
        ("citeseer", {"gcn": 0.703, "sgc": 0.719}, 4, 0.015),
        ("cora", {"gat": 0.830}, 1, 0.02),
    ],
    ids=str,
)
def test_planetoid(folder, mirror, dataset, published, seeds, tolerance):
    measured = mean_metrics("planetoid", dataset, published, seeds)
    assert measured == pytest.approx(list(published.values()), abs=tolerance)


def test_autoencoders(folder, mirror):
    # A split's AUC varies by about 0.01.
    assert mean_metrics("links", "cora", ["gae", "vgae"], 2) == pytest.approx(
        [0.910, 0.914], abs=0.02
    )


def test_the_methods_before_the_gcn(folder, mirror):
    manireg, semiemb, planetoid = mean_metrics(
        "lecture", "cora", ["manireg", "semiemb", "planetoid"], 1
    )
    assert min(manireg, semiemb) > 0.59
    assert planetoid > 0.757 - 0.02


def test_unsupervised(folder, mirror):
    dgi, deepwalk = mean_metrics("unsupervised", "cora", ["dgi", "deepwalk"], 1)
    assert dgi == pytest.approx(0.823, abs=0.02)
    assert deepwalk > 0.67


def test_hetgnn(folder, mirror):
    assert mean_metrics("heterogeneous", "academic-embed", ["hetgnn"], 1)[0] > 0.95


def test_pinsage(folder, mirror):
    pinsage, *baselines = mean_metrics(
        "recommend", "movielens-small", ["pinsage", "mlp", "popularity"], 1
    )
    assert pinsage > max(baselines)
