"""An example sees only what was known before its time, whatever the model."""

import os
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import databases
from support.databases import DAYS, DELAYS, ORIGINS, day
from support.studies import jobs_of, plan_of, run_plan

import graphmill
from graphmill.estimators.base import Context, State
from graphmill.estimators.features.history import HistoryFeaturiser
from graphmill.estimators.network import NetworkEstimator
from graphmill.estimators.trial import Trial
from graphmill.settings.registry import list_modules
from graphmill.storage.artifact import select_group
from graphmill.storage.runs import read_run
from graphmill.study.resolve import load_study

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("no_future")]

TABLES = {"nodes": "orders", "edges": "payments", "targets": "targets"}
LATE = {"orders": ["refund", "label"], "payments": ["fee", "label"], "targets": ["label"]}
SAMPLERS = [{"name": "temporal", "fanout": [3], "choice": c} for c in ("recent", "uniform")]


class Fitted(NamedTuple):
    origin: str
    entry: dict
    folder: Path
    database: object
    estimators: dict

    def __repr__(self):
        return self.origin


@pytest.fixture(scope="module", params=[*ORIGINS, "undirected"])
def fitted(request, tmp_path_factory):
    """Every model that can forecast, on one origin of examples. On the others, the main ones."""
    origin = request.param.replace("undirected", "edges")
    entry = databases.dataset(origin, directed=request.param != "undirected")
    networks = list_modules("nn") if origin == "nodes" else ["mlp", "sage", "tgat"]
    models = [{"name": name, "width": 8} for name in networks]
    models += [{"name": "trees", "rounds": 10, "patience": 10}, "ensemble"]
    folder = tmp_path_factory.mktemp(request.param)
    with chdir(folder):
        samplers = SAMPLERS[origin == "targets" :] if origin != "nodes" else SAMPLERS[:1]
        study = databases.write(
            databases.shop(), entry, models, samplers=samplers, training={"epochs": 1}
        )
        assert len(load_study(study).configurations) >= (12 if origin == "nodes" else 6)
        plan = run_plan(plan_of(study), "ingest", "split", "train", "ensemble")
        estimators = {}
        for job in jobs_of(plan, "train") + jobs_of(plan, "ensemble"):
            (seed,) = read_run(job.output).seeds
            state = State(seed.weights, seed.metadata.estimator)
            trial = Trial(job.inputs, job.settings, Context(), state)
            estimators[job.settings.model.name, os.fspath(job.output)] = trial.estimator
    return Fitted(origin, entry, folder, trial.evaluation_view.database, estimators)


def seen(fitted, tables, name):
    """By model, what the example of that name reads, and what it gets among all other examples."""
    with chdir(fitted.folder):
        view = databases.view_like(fitted.database, databases.read(tables, fitted.entry))
    names = tables[TABLES[fitted.origin]].name.tolist()
    example = np.array([names.index(name)])
    everyone = np.arange(len(names))
    inputs, predictions = {}, {}
    for key, estimator in fitted.estimators.items():
        predictions[key] = estimator.predict(view, everyone).vectors[example]
        if isinstance(estimator, NetworkEstimator):
            batch = estimator.builder.bind(view, {}).sampler(example).batch(example, np.uint64(0))
            x = (
                estimator.builder.bind(view, {})
                .features()
                .rows(batch.input_nodes, None, batch.cutoffs)
            )
            structure = [part for b in batch.blocks for part in (*b.csr.arrays[:2], b.row_ages)]
            inputs[key] = [(x @ torch.eye(x.shape[1])).numpy(), *structure]
        elif key[0] == "trees":
            table = HistoryFeaturiser(
                estimator.settings, select_group("table", estimator.state.arrays)
            )
            ((positions, rows),) = table.rows(view, everyone)
            inputs[key] = [rows[positions == example]]
    return inputs, predictions


def with_another_future(tables, origin, name, random):
    """Rows at or after the example's time are deleted, altered and added, and so is all unknown."""
    own_table = TABLES[origin]
    now = tables[own_table].set_index("name").day[name]
    today = (now - day(0)).days
    tables = dict(tables)
    later_customers = [f"new{n}" for n in range(3)]
    customers = [*tables["customers"].name, *later_customers]

    def drawn(table, ids, orders=("",)):
        days = today + random.choice([0, 0, 1, 7], len(ids))
        return databases.rows(random, table, list(ids), days, customers, list(orders))

    for table in ("customers", "orders", "payments", "targets"):
        frame = tables[table].copy()
        is_own = (frame.name == name) & (table == own_table)
        unknown = frame.day + pd.Timedelta(days=DELAYS.get(table, 0)) >= now
        other = drawn(table, frame.name)
        for column in LATE.get(table, []):
            frame[column] = frame[column].mask(unknown, other[column])
        # A target is seen only with its label, so until then all of it may change.
        later = (unknown if table == "targets" else frame.day >= now) & ~is_own
        frame = frame.mask(later & (random.random(len(frame)) < 0.5), other)
        if table != "customers":  # earlier rows may name those
            frame = frame[~(later & (random.random(len(frame)) < 0.3))]
        added = later_customers if table == "customers" else [f"x{n}" for n in range(10)]
        # New rows go in front, so that the numbers of all others change.
        tables[table] = pd.concat([drawn(table, added), frame], ignore_index=True)

    orders = tables["orders"]
    items = tables["items"]
    earlier_items = items[items.order.isin(orders.name[orders.day < now])]
    later_items = drawn("items", range(60), orders.name[orders.day >= now])
    return tables | {"items": pd.concat([later_items, earlier_items])}


def assert_same(before, after):
    for key in before[0]:
        for one, other in zip(before[0][key], after[0][key], strict=True):
            np.testing.assert_array_equal(one, other, err_msg=key[0])
    for key in before[1]:
        torch.testing.assert_close(before[1][key], after[1][key], rtol=1e-4, atol=1e-5, msg=key[0])


@settings(max_examples=6, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(row=st.integers(0, 119), seed=st.integers(0, 2**32))
def test_nothing_that_is_not_yet_known_changes_an_example(fitted, row, seed):
    tables = databases.shop()
    name = tables[TABLES[fitted.origin]].name[row]
    other = with_another_future(tables, fitted.origin, name, np.random.default_rng(seed))
    assert_same(seen(fitted, tables, name), seen(fitted, other, name))


@pytest.mark.parametrize(("column", "days_before"), [("amount", 1), ("refund", 4)])
def test_an_earlier_neighbour_does_change_it(fitted, column, days_before):
    tables = databases.shop()
    examples = tables[TABLES[fitted.origin]]
    example = examples[examples.day == day(DAYS - 1)].iloc[0]
    customer = example.get("customer", example.get("payer"))
    when = example.day - pd.Timedelta(days=days_before)
    orders = tables["orders"]
    # With so few orders, every sampler takes the one that changes.
    orders.loc[(orders.customer == customer) & (orders.name != example["name"]), "day"] = (
        example.day
    )
    orders.loc[len(orders)] = orders.iloc[0].to_dict() | {
        "name": "y",
        "customer": customer,
        "day": when,
    }
    altered = orders.copy()
    altered.loc[len(orders) - 1, column] += 2
    before, after = (
        seen(fitted, tables | {"orders": o}, example["name"]) for o in (orders, altered)
    )
    for key, inputs in before[0].items():
        if key[0] == "mlp":  # it reads no earlier row
            continue
        assert not np.array_equal(inputs[0], after[0][key][0], equal_nan=True), key
        if key[0] != "trees":  # a few trees need not cut at that value
            assert not torch.equal(before[1][key], after[1][key]), key


def test_a_label_that_only_later_rows_tell_scores_at_chance(folder):
    """Each account gets a letter on the day of its application, which says what was decided."""
    random = np.random.default_rng(0)
    count = 4000
    label = random.integers(2, size=count)
    days = day(random.integers(200, size=count))
    applications = pd.DataFrame({"account": range(count), "day": days, "label": label})
    letters = pd.DataFrame({"account": range(count), "day": days, "kind": label})

    def scores(letters):
        links = {"links": {"account": "account"}, "time": "day"}
        nodes = [
            {"path": applications, "type": "application", "label": "label", "known_after": 0},
            {"path": letters, "type": "letter"},
        ]
        experiment = {"datasets": ["d"], "models": "auto", "training": {"epochs": 3}}
        entry = {"nodes": [table | links for table in nodes]}
        study = {"seeds": 1, "datasets": {"d": entry}, "experiments": [experiment]}
        board = graphmill.fit(study=study, progress=False).leaderboard
        return (
            board[(board.model != "constant") & (board.variant != "recipe=columns")]
            .set_index(["model", "variant"])
            .test
        )

    # The standard error of an AUC on 600 examples is 0.024.
    assert scores(letters).between(0.42, 0.58).all()
    assert (scores(letters.assign(day=days - pd.Timedelta(seconds=1))) > 0.99).all()
