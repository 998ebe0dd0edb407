import pytest
from support.studies import jobs_of, plan_of, run_plan, write_study

from graphmill.runner import resources

pytestmark = pytest.mark.usefixtures("folder")


def threads(models, stage):
    plan = run_plan(plan_of(write_study(models=models)), "ingest", "split")
    return {resources.threads(job, plan.jobs) for job in jobs_of(plan, stage)}


def test_a_job_has_all_cores_if_nothing_can_run_beside_it(monkeypatch):
    assert threads(["gcn"], "train") == {1}
    monkeypatch.setattr(resources, "ALONE_MB", 0)
    assert threads(["gcn"], "train") == {resources.MOST_THREADS}
    assert threads(["gcn", "mlp"], "train") == {1}
    assert threads(["gcn", "mlp"], "export") == {resources.MOST_THREADS}
