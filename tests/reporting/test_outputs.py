import csv
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet
from support.graphs import assert_close
from support.pages import Page
from support.reports import with_metadata
from support.studies import jobs_of, plan_of, results, run_job, run_plan, write_study

from graphmill.errors import GraphmillError
from graphmill.estimators.restored import RestoredModel
from graphmill.storage.graphs import read_graph, write_graph
from graphmill.storage.models import read_model
from graphmill.storage.runs import read_run, write_run
from graphmill.tasks.objectives.calibration import by_band

OUT = Path("reports/study/small")


def test_results_have_a_row_per_run(folder):
    run_plan(
        plan_of(write_study(models=["mlp", {"name": "gcn", "depth": 3}], samplers=["cluster"]))
    )
    rows = results()
    promised = "dataset task model sampler variant seed status metric validation test epochs"
    assert list(rows[0])[:13] == [*promised.split(), "train_seconds", "peak_mb"]
    assert sorted(tuple(row.values())[:8] for row in rows) == [
        ("small", "node", model, "cluster", variant, seed, "ok", "accuracy")
        for model, variant in [("gcn", "depth=3 epochs=20"), ("mlp", "epochs=20")]
        for seed in "01"
    ]
    for row in rows:
        assert 0.5 < float(row["test"]) <= 1
        assert row["generated"] == "true"
        assert min(float(row[f"{part}_seconds"]) for part in ("train", "preprocess", "cpu")) > 0


def test_page_shows_the_results_and_works_offline(folder):
    run_plan(plan_of(write_study(models=["mlp", "gat"], samplers=["full", "hag"], seeds=3)))
    page = Page()
    for model in ("mlp", "gat"):
        values = [100 * float(row["test"]) for row in results() if row["model"] == model]
        assert f"{fmean(values):.1f} ± {stdev(values):.1f}" in page.text
    assert "small generated" in page.text
    assert "gat with hag (epochs=20), because a HAG shares sums" in page.text
    assert page.tags.count("svg") == 6
    assert "training loss" in page.text
    assert "seconds per run" in page.text
    files = [link for link in page.links if not link.startswith(("#", "data:"))]
    assert len(files) == 7
    assert all((OUT.parent / link).is_file() for link in files)


@pytest.mark.parametrize(
    ("model", "sampler", "width"),
    [("gcn", "full", 64), ("sgc", "full", 8), ("gin", "importance", 64)],
)
def test_exports_agree_with_the_run_and_the_saved_model(folder, model, sampler, width):
    plan = run_plan(plan_of(write_study(models=[model], samplers=[sampler], seeds=3)))
    inputs = jobs_of(plan, "train")[0].inputs
    nodes, table = (
        read_graph(inputs["graph"]).nodes,
        parquet.read_table(OUT / "predictions.parquet"),
    )
    columns = [f"probability_{name}" for name in nodes.classes]
    assert table.column_names == ["id", "prediction", "confidence", "split", *columns, "label"]
    assert table["id"].to_pylist() == [str(node) for node in range(300)]
    is_correct = table["prediction"].to_numpy() == np.array(nodes.classes)[nodes.labels]
    best = max(results(), key=lambda row: float(row["validation"]))
    for part in ("validation", "test"):
        assert is_correct[table["split"].to_numpy() == part].mean() == pytest.approx(
            float(best[part])
        )

    saved = RestoredModel(read_model(OUT / "model.h5"), torch.device("cpu"))
    output, _, _, hidden, _ = saved.predict(saved.graph, np.arange(300))
    assert [saved.objective.names[i] for i in output.argmax(1)] == table["prediction"].to_pylist()
    factors = by_band(saved.objective.by_degree, saved.graph.edges.degrees)
    slopes = output.new_tensor(saved.objective.calibration.slope * factors)
    calibrated = (output * slopes[:, None]).softmax(1)
    assert_close(calibrated, np.column_stack(table.select(columns).columns))
    assert_close(calibrated.amax(1), table["confidence"].to_numpy().copy())
    embeddings = parquet.read_table(OUT / "embeddings.parquet")
    assert embeddings.column_names == ["id", *(f"h{unit}" for unit in range(width))]
    assert_close(hidden, np.column_stack(embeddings.columns[1:]))


def test_the_winner_is_chosen_by_validation_alone(folder):
    plan = run_plan(plan_of(write_study(models=["gcn", "mlp"])), "ingest", "split", "train")
    for job, values in zip(jobs_of(plan, "train"), [(0.5, 1.0), (0.6, 0.1)], strict=True):
        run = read_run(job.output)
        seeds = [with_metadata(seed, validation=values[0], test=values[1]) for seed in run.seeds]
        write_run(job.output, replace(run, seeds=seeds))
    run_plan(plan)
    assert read_model(OUT / "model.h5").metadata.model.name == "mlp"
    assert "From mlp, full" in Page().text


def test_users_text_stays_text(folder):
    description = "<script>alert(1)</script> $x^$ {{ 7 * 7 }}"
    plan = run_plan(plan_of(write_study(models=["gcn"], description=description)), "ingest")
    path = jobs_of(plan, "ingest")[0].output
    ids = ["=1+1", "@a", "-2+3", "-7", "007", 'a,"b"\nc', *map(str, range(1000, 1294))]
    graph = read_graph(path)
    graph.nodes.labels[0] = -1
    nodes = replace(graph.nodes, ids=pa.array(ids, pa.large_string()), classes=["=A1", "+x", "é"])
    write_graph(path, replace(graph, node_types={"node": nodes}), {})
    run_plan(plan)

    exact = parquet.read_table(OUT / "predictions.parquet").to_pydict()
    assert exact["id"] == ids
    assert set(exact["prediction"]) == {"=A1", "+x", "é"}
    assert exact["split"][0] is None
    with (OUT / "predictions.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows[:6]] == ["'=1+1", "'@a", "'-2+3", "-7", "007", 'a,"b"\nc']
    assert {row["prediction"] for row in rows} == {"'=A1", "'+x", "é"}
    assert description in Page().text
    assert Page().tags.count("script") == 1  # the page's own
    assert "Add mlp" in Page().text


def test_a_diverged_run_is_shown_as_failed_beside_the_others(folder):
    diverging = {"datasets": ["small"], "models": ["gcn"], "training": {"learning_rate": 1e30}}
    stable = {"datasets": ["small"], "models": ["mlp"], "training": {"epochs": 5}}
    run_plan(plan_of(write_study(models=[], experiments=[diverging, stable])))
    outcomes = [(row["model"], row["status"], bool(row["test"])) for row in results()]
    assert outcomes == [("mlp", "ok", True)] * 2 + [("gcn", "failed", False)] * 2
    assert "2 of 2 seeds failed" in Page().text

    plan = plan_of(write_study(models=[], experiments=[diverging]))
    with pytest.raises(GraphmillError, match="Every run diverged"):
        run_job(*jobs_of(plan, "export"))
    run_job(*jobs_of(plan, "manifest"))
    run_job(*jobs_of(plan, "report"))
    assert "No run has finished" in Page().text


def test_a_run_that_is_missing_is_shown_as_such(folder):
    plan = run_plan(plan_of(write_study(models=["gcn", "mlp"], seeds=1)))
    Path(jobs_of(plan, "train")[0].output).unlink()
    run_job(*jobs_of(plan, "report"))
    assert [(row["model"], row["status"]) for row in results()] == [
        ("mlp", "ok"),
        ("gcn", "missing"),
    ]
    assert "not run" in Page().text


def test_an_earlier_winners_files_are_not_credited_to_a_new_one(folder):
    (report,) = jobs_of(run_plan(plan_of(write_study(models=["mlp"]))), "report")
    alone = replace(report, settings={})
    run_job(alone)
    assert "From mlp" in Page().text
    run_job(*jobs_of(run_plan(plan_of(write_study(models=["gcn"])), "train"), "manifest"))
    run_job(alone)
    assert "The winner has not been exported" in Page().text
    assert "These files are from an earlier run, of mlp, full, seed" in Page().text
    assert "From gcn" not in Page().text


def test_files_that_the_study_did_not_make_are_listed_as_left_over(folder):
    (report,) = jobs_of(run_plan(plan_of(write_study(models=["mlp"], seeds=1))), "report")
    (OUT / "recommendations.parquet").touch()
    for name in ("old", "damaged", "notes"):
        OUT.with_name(name).mkdir()
    shutil.copy(Path(__file__).parents[1] / "format-1/model.h5", OUT.with_name("old"))
    (OUT.with_name("damaged") / "model.h5").write_text("no model")
    (OUT.with_name("notes") / "todo.txt").touch()
    run_job(report)
    text = Page().text
    assert "in old/, from sage, neighbor, seed 0, saved" in text
    assert "in damaged/: model.h5." in text
    assert "in small/: recommendations.parquet." in text
    assert text.count("Left from an earlier study") == 3
    assert "From mlp" in text
