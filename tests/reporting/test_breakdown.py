"""What a report shows beyond the scores, against the exported predictions and the graph."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from pyarrow import parquet
from sklearn.metrics import confusion_matrix
from support.reports import board, entry, with_metadata
from support.studies import SMALL, jobs_of, plan_of, results, run_plan, write_study

from graphmill.reporting.rendering import band_name, command, latex_tables, markdown_tables
from graphmill.settings.manifest import Manifest
from graphmill.storage.graphs import read_graph
from graphmill.storage.runs import read_run
from graphmill.tasks.breakdown import MAX_CLASSES, by_degree, confusion
from graphmill.tasks.objectives.calibration import degree_bands
from graphmill.tasks.objectives.classification import Multiclass
from graphmill.training.description import class_frequencies

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("keys", [{}, {"inductive": True}, {"task": "embed"}])
def test_the_breakdown_is_that_of_the_exported_predictions(folder, keys):
    study = write_study(models=["gcn"], dataset=SMALL | keys, seeds=1, training={"epochs": 2})
    (job,) = jobs_of(run_plan(plan_of(study)), "train")
    graph, run = read_graph(job.inputs["graph"]), read_run(job.output)
    table = parquet.read_table("reports/study/small/predictions.parquet").to_pandas()
    is_test, truth = table.split == "test", np.array(graph.nodes.classes)[graph.nodes.labels]
    result = run.seeds[0].metadata.breakdown
    counts = confusion_matrix(truth[is_test], table.prediction[is_test], labels=graph.nodes.classes)
    assert result.confusion.model_dump() == {
        "classes": graph.nodes.classes,
        "counts": counts.tolist(),
    }

    degrees = [degree for _, degree in nx.Graph(graph.edges.to_scipy()).degree]
    table["band"], table["right"] = [d.bit_length() for d in degrees], table.prediction == truth
    bands = table[is_test].groupby("band").right.agg(["count", "mean"]).query("count >= 10")
    assert np.allclose(result.by_degree, bands.reset_index())
    assert run.graph_statistics.degrees.bands == np.bincount(table.band).tolist()
    assert run.graph_statistics.degrees.largest == max(degrees)
    assert [c.fraction for c in run.graph_statistics.label_distribution] == [
        np.mean(truth == c) for c in "012"
    ]
    labels = graph.nodes.labels[table.split == "validation"]
    assert sorted(run.seeds[0].sample_projection["labels"]) == sorted(labels)


def test_a_band_is_named_for_the_degrees_in_it():
    names = list(map(band_name, degree_bands(np.array([0, 1, 2, 3, 4, 1023, 1024]))))
    assert names == ["0", "1", "2–3", "2–3", "4–7", "512–1,023", "1,024–2,047"]


def test_rare_classes_share_a_place():
    names = [f"c{number}" for number in range(1000)]
    labels = np.r_[np.arange(1000), np.repeat(np.arange(500, 500 + MAX_CLASSES), 5)]
    result = confusion(Multiclass(names), torch.eye(1000)[labels], labels)
    assert result["classes"] == names[500 : 500 + MAX_CLASSES]
    assert np.array_equal(result["counts"], np.diag([6] * MAX_CLASSES + [1000 - MAX_CLASSES]))
    assert [c.name for c in class_frequencies(labels, names)] == result["classes"]


def test_balance_counts_known_labels_of_any_kind():
    sets = np.array([[1, 1], [1, 0], [-1, -1]], np.int8)
    assert [c.fraction for c in class_frequencies(sets, ["a", "b"])] == [1, 0.5]
    values = class_frequencies(np.array([0, 12, 12, 12, np.nan]), None)
    assert [(c.name, c.fraction) for c in values] == [("0", 0.25), ("12", 0.75)]
    last = class_frequencies(np.arange(25.0), None)[-1]
    assert (last.name, last.fraction) == ("22 to 24", 3 / 25)


def test_a_band_in_which_the_metric_has_no_value_is_left_out():
    labels, degrees = np.r_[[0] * 10, [0, 1] * 5], np.repeat([1, 5], 10)
    bands = by_degree(Multiclass(["a", "b"]), torch.eye(2)[labels], labels, "roc_auc", degrees)
    assert bands == [(3, 10, 1.0)]


def test_seeds_count_by_their_examples_in_a_band():
    made_up = entry("gcn", [0.5, 0.5])
    seeds = made_up.run.seeds
    seeds[0] = with_metadata(seeds[0], breakdown={"by_degree": [(1, 30, 1.0)]})
    seeds[1] = with_metadata(seeds[1], breakdown={"by_degree": [(1, 10, 0.0), (2, 10, 0.5)]})
    assert made_up.test_metric_by("by_degree") == {1: 0.75, 2: 0.5}


def test_the_page_does_not_grow_with_the_graph_or_the_epochs(folder):
    large = {"from": "generated", "options": {"nodes": 20000, "features": 4, "degree": 4}}
    models = [{"name": "mlp", "width": 2}]
    training = {"epochs": 600, "patience": None}
    plan = run_plan(plan_of(write_study(models=models, dataset=large, seeds=1, training=training)))
    assert (
        len(read_run(jobs_of(plan, "train")[0].output).seeds[0].sample_projection["places"]) == 1000
    )
    assert Path("reports/study/index.html").stat().st_size < 250_000


def test_the_saving_of_a_hag_is_a_column(folder):
    plan = run_plan(plan_of(write_study(models=["gcn"], samplers=["full", "hag"], seeds=1)))
    page = Path("reports/study/index.html").read_text(encoding="utf-8")
    n_additions = int(re.search(r"takes ([\d,]+) additions", page)[1].replace(",", ""))
    degrees = np.diff(read_graph(jobs_of(plan, "ingest")[0].output).edges.indptr)
    saving = {row["sampler"]: row["hag_saving"] for row in results()}
    assert saving["full"] == ""
    assert float(saving["hag"]) == np.maximum(degrees - 1, 0).sum() / n_additions


def test_the_exported_leaderboards_keep_text_as_text():
    entries = [entry("a|b <i> 5% & _c_ d_e \\", [0.8, 0.82, 0.84]), entry("gcn", [None])]
    boards = [board(*entries, name="my_graph")]
    markdown = markdown_tables(boards)
    latex = latex_tables(boards)
    figures = "82.0 ± 2.0 | 82.0 ± 2.0 | 77.0 to 87.0 | 3 | 1 | 1"
    assert rf"| a\|b \<i\> 5% \& \_c\_ d_e \\, full | {figures} |" in markdown.splitlines()
    assert "| gcn, full | diverged | – | – | – | – | – |" in markdown
    assert (
        r"a\textbar{}b \textless{}i\textgreater{} 5\% \& \_c\_ d\_e \textbackslash{}, full" in latex
    )
    assert r"& 82.0 $\pm$ 2.0 & 82.0 $\pm$ 2.0 & 77.0 to 87.0 & 3 & 1 & 1 \\" in latex
    assert r"\caption{my\_graph: accuracy" in latex
    assert latex.isascii()


@pytest.mark.parametrize(
    ("file", "shortened", "expected"),
    [
        (None, False, "graphmill run demo"),
        (None, True, "snakemake --cores all"),
        ("a $(b).yaml", False, "graphmill run 'a $(b).yaml'"),
        ("-n.yaml", False, "graphmill run ./-n.yaml"),
    ],
)
def test_the_command_that_repeats_a_study(file, shortened, expected):
    assert command(Manifest(study="demo", file=file, shortened=shortened, seeds=1)) == expected
