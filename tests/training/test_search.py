"""Hyperparameter search: the study keys `search` and `tune`."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from support.studies import SMALL, jobs_of, plan_of, results, run_job, run_plan, write_study
from support.tables import own_dataset, shop

from graphmill import search
from graphmill.errors import GraphmillError
from graphmill.reporting.fronts import pareto_front
from graphmill.settings.method import Goal
from graphmill.storage.artifact import Artifact
from graphmill.storage.models import read_model
from graphmill.study.resolve import load_study
from graphmill.training.search import TrialResult, next_trial, winner

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]
BEFORE = ("ingest", "split", "cluster", "precompute")
GRID = [
    {"model": model, "width": width, "depth": depth}
    for model, width, depth in itertools.product("abcdef", range(1, 9), range(1, 9))
]


def quality(point):
    return (
        0.2 * (point["model"] == "d")
        + 0.8
        - (abs(point["width"] - 6) + abs(point["depth"] - 3)) / 20
    )


def simulated(goal, score=quality, points=GRID):
    """Simulate a search. A trial takes a second, and inference takes width × depth seconds."""
    trials = []
    while wanted := next_trial(goal, points, trials):
        point = points[wanted[0]]
        trials.append(TrialResult(*wanted, score(point), point["width"] * point["depth"], 1.0))
    return trials


def test_proposals_learn_from_the_trials_so_far():
    later = [
        trial.metric_value
        for seed in range(3)
        for trial in simulated(Goal(seed=seed, repeats=0))[15:]
    ]
    everything = list(map(quality, GRID))
    assert np.mean(later) > np.mean(everything) + np.std(everything)


def test_a_seed_fixes_the_designs_and_none_is_tried_twice():
    first, again, other = (simulated(Goal(trials=12, repeats=0, seed=seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert len({trial.candidate for trial in first}) == 12
    assert len(simulated(Goal(trials=12, repeats=0), points=GRID[:5])) == 5


@pytest.mark.parametrize(
    ("limit", "best"),
    [
        ({}, (6, 3)),
        ({"max_inference_seconds": 2.5}, (2, 1)),
        ({"min_score": 0.64}, (5, 1)),
        ({"min_score": 0.99}, (6, 3)),
        ({"max_inference_seconds": 0.5}, (1, 1)),
    ],
)
def test_the_winner_meets_the_limit_or_comes_closest(limit, best):
    sizes = [(1, 1), (2, 1), (5, 1), (3, 3), (6, 3), (8, 8)]
    points = [{"model": "a", "width": width, "depth": depth} for width, depth in sizes]
    goal = Goal(**limit)
    found = winner(goal, simulated(goal, points=points))
    assert sizes[found.candidate] == best
    assert bool(found.shortfall) == (limit in ({"min_score": 0.99}, {"max_inference_seconds": 0.5}))


def test_the_budget_covers_the_repeats():
    assert len(simulated(Goal(trials=100, budget_seconds=20))) in range(20, 23)
    assert len(simulated(Goal(budget_seconds=0.1, repeats=0))) == 1


def test_luck_on_one_seed_does_not_win_and_nor_does_divergence():
    scores = {0: [0.7, 0.7, 0.7], 1: [0.8, 0.6, 0.6], 2: [0.9, None, 0.9], 3: [0.75, 0.6, 0.6]}
    goal, trials = Goal(), []
    while wanted := next_trial(goal, GRID[:4], trials):
        trials.append(TrialResult(*wanted, scores[wanted[0]][wanted[1]], 1.0, 1.0))
    assert winner(goal, trials).candidate == 0


def test_the_front_holds_what_nothing_beats_in_both():
    points = np.random.default_rng(0).integers(12, size=(40, 2))
    beaten = [
        any(t <= time and s >= score and (t, s) != (time, score) for t, s in points)
        for time, score in points
    ]
    front = points[pareto_front(points)]
    assert front.tolist() == np.unique(points[~np.array(beaten)], axis=0).tolist()


def searching(dataset=SMALL, seeds=2, **keys):
    entry = {"datasets": ["small"], "models": ["gcn", "sgc"], "width": [4, 8], "depth": [1, 2]}
    entry |= {"trials": 4, "repeats": 1, "training": {"epochs": 4}} | keys
    return write_study(models=["mlp"], dataset=dataset, search=entry, seeds=seeds)


def designs(job):
    found = Artifact(job.output).metadata["designs"]
    return [(d["model"], d["sampler"], d["variant"], d["score"], d["won"]) for d in found]


def test_the_winner_joins_the_leaderboard_with_its_own_settings():
    keys = {"samplers": ["full", {"name": "cluster", "parts": 4}], "training": {"epochs": 30}}
    study = searching(**keys)
    plan = run_plan(plan_of(study))
    (job,) = jobs_of(plan, "search")
    found, rows = Artifact(job.output).metadata, [row for row in results() if row["search_seconds"]]
    chosen = tuple(found["chosen"][key] for key in ("model", "sampler", "variant"))
    assert [(row["model"], row["sampler"], row["chosen"]) for row in rows] == [chosen] * 2
    saved = read_model("reports/study/small/model.h5").metadata.model_dump()
    assert saved["model"] == found["settings"]["model"]
    assert "milliseconds to predict" in Path("reports/study/index.html").read_text(encoding="utf-8")

    method = {part: found["settings"][part] for part in ("model", "sampler")}
    model, sampler = ({"name": own["name"], **own["settings"]} for own in method.values())
    plain = write_study("plain.yaml", models=[model], samplers=[sampler], training={"epochs": 30})
    run_plan(plan_of(plain), "train", "manifest", "report")
    assert [row["test"] for row in results("plain")] == [row["test"] for row in rows]


def test_an_interrupted_search_goes_on_and_ends_the_same(monkeypatch):
    (job,) = jobs_of(run_plan(plan_of(searching()), *BEFORE, "search"), "search")
    whole, calls, real = designs(job), [], search._run_trial
    Path(job.output).unlink()

    def interrupted(job, *wanted):
        calls.append(wanted)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(job, *wanted)

    monkeypatch.setattr(search, "_run_trial", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_job(job)
    assert not Path(job.output).exists()
    run_job(job)
    assert designs(job) == whole
    assert calls[2] == calls[3]
    assert len(set(calls)) == len(calls) - 1
    assert list(Path(job.output).parent.iterdir()) == [Path(job.output)]


def test_test_labels_have_no_say():
    nodes, edges = shop(90)
    nodes["part"] = np.repeat(["train", "validation", "test"], 30)
    found = []
    for labels in (nodes.label, nodes.label.where(nodes.part != "test", "a")):
        dataset = own_dataset(nodes.assign(label=labels), edges, {"split": "part"})
        found += jobs_of(run_plan(plan_of(searching(dataset)), *BEFORE, "search"), "search")
    assert found[0].output != found[1].output
    assert designs(found[0]) == designs(found[1])


def test_each_split_is_searched_and_trained_on_its_own(monkeypatch):
    study, splits, real = (
        searching(SMALL | {"split": {"count": 2}}, 3, trials=2),
        [],
        search.Trial,
    )

    def watched(inputs, settings, context):
        trial = real(inputs, settings, context)
        splits.append((settings.split, trial.draw, context.seed < 3))
        return trial

    monkeypatch.setattr(search, "Trial", watched)
    jobs = jobs_of(
        run_plan(plan_of(study), *BEFORE, "search", "train", "manifest", "report"), "search"
    )
    assert set(splits) == {(0, 0, False), (1, 1, False)}
    seconds = [Artifact(jobs[number].output).metadata["seconds"] for number in (0, 1, 0)]
    assert [float(r["search_seconds"]) for r in results() if r["search_seconds"]] == seconds


def test_tune_gives_each_network_the_same_trials_and_keeps_what_is_given():
    experiment = {
        "datasets": ["small"],
        "models": ["mlp", {"name": "gcn", "dropout": 0.1}, "label_propagation"],
        "training": {"epochs": 3, "weight_decay": 0.0},
        "tune": 3,
    }
    plan = run_plan(plan_of(write_study(models=[], experiments=[experiment])))
    mlp, gcn = jobs_of(plan, "search")
    assert len(designs(mlp)) == len(designs(gcn)) == 3
    for job, varied in ((mlp, {"learning_rate", "dropout"}), (gcn, {"learning_rate"})):
        own = [c.settings.model_dump(mode="json") for c in job.settings.candidates]
        own = [c["model"]["settings"] | c["training"] for c in own]
        assert {key for c in own for key in c if c[key] != own[0][key]} == varied
        assert own[0]["learning_rate"] == 0.01
    assert {row["variant"] for row in results()} == {
        "epochs=3 weight_decay=0.0 tune=3",
        "dropout=0.1 epochs=3 weight_decay=0.0 tune=3",
        "",
    }


def test_a_pair_that_cannot_run_is_left_out_of_the_search():
    study = load_study(searching(models=["gcn", "gat"], samplers=["hag"], width=[64]))
    assert [(pair.model, pair.sampler) for pair in study.left_out] == [("gat", "hag")]
    assert {c.model_name for c in study.configurations[-1].candidates} == {"gcn"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"models": ["label_propagation"]}, "search.models: label_propagation has no design"),
        ({"models": [{"name": "gcn", "depth": 3}]}, "list the choices of `depth` beside"),
        ({"min_score": 0.8, "max_inference_seconds": 1}, "not both"),
        ({"min_score": 80}, "search.min_score"),
        ({"models": ["gat"], "width": [3]}, "none of the models allows these widths"),
        ({"trails": 3}, "Did you mean 'trials'"),
    ],
)
def test_a_faulty_search_is_refused(keys, message):
    with pytest.raises(GraphmillError, match=message):
        load_study(searching(**keys))
