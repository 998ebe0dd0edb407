"""Which members of `auto` run on which data."""

from dataclasses import replace

import pytest
from support.studies import jobs_of, plan_of, write_study

from graphmill.estimators.cost import Profile
from graphmill.portfolio import allot

pytestmark = pytest.mark.usefixtures("folder")

TINY = Profile(
    nodes=500,
    edges=4000,
    features=10,
    nonzeros=5000,
    relations=1,
    examples=300,
    outputs=3,
    steps=1,
    gpu=False,
)
HUGE = replace(TINY, nodes=2_400_000, edges=124_000_000, nonzeros=24_000_000, examples=200_000)


def allotted(profile, seconds=None):
    (job,) = jobs_of(plan_of(write_study(models=["auto"], training={"epochs": 200})), "portfolio")
    members = [(m.member, m.settings) for m in job.settings.members]
    return dict(zip((m.label for m, _ in members), allot(members, profile, seconds), strict=True))


def samplers(allotments):
    running = (one.settings for one in allotments.values() if not one.skipped)
    return {s.sampler.name for s in running if s.model.family == "models"}


def test_networks_are_sampled_once_the_graph_is_large():
    assert samplers(allotted(TINY)) == {"full"}
    assert samplers(allotted(HUGE)) == {"neighbor"}


def test_a_member_that_does_not_suit_the_data_has_a_reason():
    assert allotted(TINY)["mlp plain"].skipped is None
    assert allotted(replace(TINY, features=0))["mlp plain"].skipped == "the nodes have no features"


def test_less_time_means_less_work_and_still_a_model():
    medium = replace(TINY, nodes=20_000, edges=1_000_000, nonzeros=200_000, examples=12_000)
    ample, scarce = allotted(medium), allotted(medium, 10)
    assert sum(one.seconds for one in scarce.values()) < 15
    assert sum(one.seconds for one in ample.values()) > 60
    assert not scarce["trees boosted"].skipped
    assert not scarce["trees columns"].skipped
