"""Which members of `auto` run on which data."""

from dataclasses import replace

import pytest
from support.studies import jobs_of, plan_of, write_study

from graphmill.estimators.cost import Profile
from graphmill.portfolio import allot

pytestmark = pytest.mark.usefixtures("folder")

TINY = Profile(
    n_nodes=500,
    n_edges=4000,
    n_features=10,
    n_nonzeros=5000,
    n_relations=1,
    n_examples=300,
    n_outputs=3,
    n_steps=1,
    has_gpu=False,
)
HUGE = replace(
    TINY, n_nodes=2_400_000, n_edges=124_000_000, n_nonzeros=24_000_000, n_examples=200_000
)


def allotted(profile, seconds=None):
    (job,) = jobs_of(plan_of(write_study(models=["auto"], training={"epochs": 200})), "portfolio")
    members = [(m.member, m.settings) for m in job.settings.members]
    return dict(zip((m.label for m, _ in members), allot(members, profile, seconds), strict=True))


def samplers(allotments):
    running = (one.settings for one in allotments.values() if not one.skip_reason)
    return {s.sampler.name for s in running if s.model.family == "models"}


def test_networks_are_sampled_once_the_graph_is_large():
    assert samplers(allotted(TINY)) == {"full"}
    assert samplers(allotted(HUGE)) == {"neighbor"}


def test_a_member_that_does_not_suit_the_data_has_a_reason():
    assert allotted(TINY)["mlp plain"].skip_reason is None
    assert (
        allotted(replace(TINY, n_features=0))["mlp plain"].skip_reason
        == "the nodes have no features"
    )


def test_less_time_means_less_work_and_still_a_model():
    medium = replace(TINY, n_nodes=20_000, n_edges=1_000_000, n_nonzeros=200_000, n_examples=12_000)
    ample, scarce = allotted(medium), allotted(medium, 10)
    assert sum(one.seconds for one in scarce.values()) < 15
    assert sum(one.seconds for one in ample.values()) > 60
    assert not scarce["trees boosted"].skip_reason
    assert not scarce["trees columns"].skip_reason
