"""The `planetoid` study's recipes reach the papers' scores, here on fewer seeds."""

from dataclasses import replace
from statistics import fmean

import pytest
from support.studies import results, run_plan

from graphmill.study.plan import Plan
from graphmill.study.selection import select_studies

PUBLISHED = {
    "cora": {"gcn": 0.815, "sgc": 0.810, "gat": 0.830},
    "citeseer": {"gcn": 0.703, "sgc": 0.719, "gat": 0.725},
}


@pytest.mark.parametrize("dataset", PUBLISHED)
def test_planetoid(folder, mirror, dataset):
    (study,) = select_studies("planetoid")
    chosen = [c for c in study.configurations if c.problem.name == dataset]
    run_plan(Plan([replace(study, configurations=chosen, seeds=4)]))
    for model, published in PUBLISHED[dataset].items():
        measured = fmean(
            float(row["test"]) for row in results("planetoid") if row["model"] == model
        )
        # A seed's score varies by about 0.008, so the mean of four by 0.004.
        assert measured == pytest.approx(published, abs=0.015)
