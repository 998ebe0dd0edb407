import csv
from pathlib import Path

import pytest
from support.studies import jobs_of, plan_of, run_job, run_plan, write_study

from graphmill.reporting.claims import Case, Verdict, claims, judge
from graphmill.reporting.ledger import write_ledger
from graphmill.reporting.results import RESULTS_COLUMNS
from graphmill.reporting.words import METRIC_NAMES
from graphmill.study.default_run import default_run, select_studies
from graphmill.study.plan import Plan

YES, NO, UNKNOWN = Verdict
RIVAL = {"against": [{"model": "b"}]}


def rows(model, scores, dataset="d", **columns):
    own = {"dataset": dataset, "model": model, "sampler": "full", "variant": "", "split": "0"}
    return [
        own | {"status": "ok" if score else "failed", "test": str(score)} | columns
        for score in scores
    ]


def case(**keys):
    return Case(name="a test", study="s", dataset="d", of={"model": "a"}, **keys)


@pytest.mark.parametrize(
    ("keys", "ours", "theirs", "verdict"),
    [
        ({"reaches": 81.4}, [0.79, 0.81], [], YES),
        ({"reaches": 81.6}, [0.79, 0.81], [], NO),
        ({"reaches": 83, "within": 4}, [0.8], [], YES),
        ({"at_least": 79}, [0.8], [], YES),
        ({"at_least": 81}, [0.8], [], NO),
        ({"at_most": 81}, [0.8], [], YES),
        ({"at_most": 79}, [0.8], [], NO),
        (RIVAL | {"times": 1.05}, [0.85], [0.8], YES),
        (RIVAL | {"times": 1.05}, [0.83], [0.8], NO),
        (RIVAL | {"ahead_by": -1}, [0.792], [0.8], YES),
        (RIVAL | {"ahead_by": -1}, [0.788], [0.8], NO),
        (RIVAL, [0.9, 0.91, 0.92], [0.8, 0.81, 0.82], YES),
        (RIVAL, [0.81, 0.82, 0.83], [0.8, 0.81, 0.82], NO),
        (RIVAL, [0.7, 0.71, 0.72], [0.8, 0.81, 0.82], NO),
        (RIVAL, [0.9], [0.5], UNKNOWN),
        (RIVAL, [1.0, 1.0, 1.0], [0.625, 0.75, 0.875], UNKNOWN),
        (RIVAL, [0.625, 0.75, 0.875], [1.0, 1.0, 1.0], NO),
        ({"at_least": 1, "column": "of_a_later_version"}, [0.9], [], UNKNOWN),
        (RIVAL, [0.9, 0.9], [None, None], UNKNOWN),
        ({"reaches": 50}, [], [0.9], UNKNOWN),
        ({"reaches": 50, "needs": "another graph"}, [0.9], [], UNKNOWN),
    ],
)
def test_a_verdict_follows_from_the_rows(keys, ours, theirs, verdict):
    results = rows("a", ours) + rows("b", theirs) + rows("a", [0.01], dataset="another")
    assert judge(case(**keys), {"s": results}).verdict == verdict


def test_a_finding_gives_the_spread_and_the_seeds_that_finished():
    results = rows("a", [0.8, 0.82, None]) + rows("b", [0.7, 0.7]) + rows("c", [0.9, 0.94])
    finding = judge(case(against=[{"model": "b"}, {"model": "c"}]), {"s": results})
    assert (finding.measured, finding.seeds) == ("81.0 ± 1.4 against 81.0 ± 1.4", 2)


def test_a_time_may_be_a_sum_of_columns():
    results = rows("a", [1], x_seconds="9", y_seconds="3") + rows(
        "b", [1], x_seconds="1", y_seconds="1"
    )
    finding = judge(case(column="x_seconds + y_seconds", times=10, **RIVAL), {"s": results})
    assert finding[:3] == (NO, "That is 6.00 times, and it takes 10.", "12 s against 2 s")


def test_a_time_per_epoch_does_not_reward_stopping_early():
    results = rows("a", [1], seconds="2", epochs="200") + rows("b", [1], seconds="1", epochs="100")
    finding = judge(case(column="seconds", per_epoch=True, times=1.2, **RIVAL), {"s": results})
    assert (finding.verdict, finding.measured) == (NO, "10 ms an epoch against 10 ms an epoch")


@pytest.mark.parametrize("choice", [None, "all"])
def test_each_claim_names_one_configuration_of_the_default_run_and_of_the_full_studies(choice):
    studies = {study.path.stem: study for study in select_studies(choice)}
    columns = {*RESULTS_COLUMNS.names, *(f"test_{name}" for name in METRIC_NAMES)}
    for own in (own for claim in claims() for own in claim.cases if not own.needs):
        study = studies[own.study]
        there = [c.description() for c in study.configurations if c.problem.name == own.dataset]
        for pattern in (own.of, *own.against):
            assert sum(map(pattern.matches, there)) == 1, own
        assert set(own.columns) <= columns
        alone = [own.reaches, own.at_least, own.at_most]
        assert 3 - alone.count(None) + bool(own.against) == 1, own
        if own.against and own.times is own.ahead_by is None:
            assert study.seeds > 1, own


def test_each_cut_of_the_default_run_leaves_something_out():
    full = {study.path.stem: study for study in select_studies("all")}
    for name, cut in default_run().items():
        there = [c.description() | {"dataset": c.problem.name} for c in full[name].configurations]
        assert all(any(map(pattern.matches, there)) for pattern in cut.without), name
        assert cut.seeds <= full[name].seeds


def ledger():
    return " ".join(Path("reports/index.html").read_text(encoding="utf-8").split())


@pytest.mark.parametrize(("score", "verdict"), [(0.815, "reproduced"), (0.7, "not reproduced")])
def test_the_ledger_judges_what_is_in_the_folder(folder, score, verdict):
    run_job(*jobs_of(Plan(select_studies("planetoid")), "manifest"))
    Path("reports/planetoid").mkdir(parents=True)
    with Path("reports/planetoid/results.csv").open("w") as file:
        made_up = rows("gcn", [score] * 4, dataset="cora")
        writer = csv.DictWriter(file, list(made_up[0]))
        writer.writeheader()
        writer.writerows(made_up)
    write_ledger(folder)
    row = ledger().partition("GCN on Cora")[2].partition("</tr>")[0]
    assert f"{100 * score:.1f} ± 0.0 <small> 4 seeds" in row
    assert f">{verdict}<" in row
    assert "The study sampling has not been run here" in ledger()


def test_a_users_study_is_linked_and_never_taken_for_the_shipped_one_of_its_name(folder):
    experiment = {"datasets": ["cora"], "models": ["gcn"], "training": {"epochs": 2}}
    own = {"datasets": {"cora": {"from": "karate"}}, "experiments": [experiment], "seeds": 1}
    for name in ("planetoid", "a #1 <B>"):
        run_plan(plan_of(write_study(f"{name}.yaml", models=[], **own)))
    assert 'href="planetoid/index.html"' in ledger()
    assert '<a href="a%20%231%20%3CB%3E/index.html">a #1 &lt;B&gt;</a>' in ledger()
    assert "GCN on Cora" not in ledger()
