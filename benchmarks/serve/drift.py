"""The false alarms and the power of the checks for drift, on real tables, and their cost.

A model is fitted on a random half of each table, and batches of the other half are sent to it. So
nothing drifts, and every alarm is false. The atoms of a molecule stay together. For the power, each
numeric column of a batch is multiplied by 100 in turn.
"""

import logging
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

import graphmill
from graphmill.data.drift import warn_of_drift
from graphmill.data.features import encode_rows
from graphmill.io.typed import table_from_columns
from graphmill.logs import recording_warnings

MAX_ROWS = 10_000
# By the size of a batch, the number of batches for `predict` and for `evaluate`.
BATCHES = {1: (100, 0), 10: (40, 10), 100: (10, 10), 1000: (2, 2)}
FILES = (
    "benedekrozemberczki/MUSAE/input/target/facebook_target.csv",
    "benedekrozemberczki/MUSAE/input/target/PTBR_target.csv",
    "smanihwr/ml-latest-small/movies.csv",
    "matheusfsanna/dados_f1/drivers.csv",
    "matheusfsanna/dados_f1/driver_standings.csv",
    "caionormando/berka-financial-data-set/loan.asc",
    "caionormando/berka-financial-data-set/order.asc",
    "JoeWar99/feup-cac/data/trans_test.csv",
    "000Justin000/gnn-residual-correlation/datasets/election/unemployment.csv",
    "gagolews/teaching-data/travel_stackexchange_com_2017/Users.csv.gz",
    "gagolews/teaching-data/travel_stackexchange_com_2017/Badges.csv.gz",
    "neo4j-contrib/northwind-neo4j/data/order-details.csv",
)
MATRICES = ("tolokers", "squirrel_filtered")
MAX_COLUMNS = 20


def tables(mirror: Path) -> Iterator[tuple[str, pd.DataFrame, np.ndarray | None]]:
    """Yield each table in a random order, with any feature matrix."""
    for file in FILES:
        separator = ";" if "berka" in file or "feup" in file else ","
        table = pd.read_csv(
            mirror / file, sep=separator, low_memory=False, na_values="\\N", thousands=","
        )
        table = table.loc[:, ~table.columns.str.contains(r"(?i)(?:^|[a-z_])id$|url|ref$")]
        yield Path(file).name, table.iloc[:, :MAX_COLUMNS].sample(frac=1, random_state=0), None
    for name in MATRICES:
        path = mirror / f"yandex-research/heterophilous-graphs/data/{name}.npz"
        matrix = np.random.default_rng(0).permutation(np.load(path)["node_features"])
        yield name, pd.DataFrame(index=range(len(matrix))), matrix
    with ZipFile(mirror / "bknyaz/graph_nn/data/NCI1.zip") as archive:
        molecules, elements = (
            np.loadtxt(archive.open(next(n for n in archive.namelist() if part in n)), int)
            for part in ("graph_indicator", "node_labels")
        )
    order = np.random.default_rng(0).random(molecules.max() + 1)[molecules].argsort(kind="stable")
    yield "NCI1 atoms", pd.DataFrame({"element": [f"E{n}" for n in elements[order]]}), None


def fit(nodes: pd.DataFrame, matrix: np.ndarray | None = None) -> graphmill.Model:
    edges = pd.DataFrame({"source": nodes["id"][1:].to_numpy(), "target": nodes["id"][:-1]})
    table = {"path": nodes, "label": "y"} | ({} if matrix is None else {"feature_file": matrix})
    entry = {"nodes": table, "edges": {"path": edges}, "trust": ["duplicates"]}
    experiment = {"datasets": ["d"], "models": ["mlp"], "training": {"epochs": 1}}
    study = {"seeds": 1, "datasets": {"d": entry}, "experiments": [experiment]}
    return graphmill.fit(study=study, progress=False)


def labelled(table: pd.DataFrame) -> pd.DataFrame:
    labels = np.random.default_rng(0).choice(["a", "b"], len(table))
    return table.reset_index(drop=True).assign(id=range(len(table)), y=labels)


def alarms(name: str, table: pd.DataFrame, matrix: np.ndarray | None) -> Iterator[dict[str, Any]]:
    table = labelled(table[: 2 * MAX_ROWS])
    half = len(table) // 2
    model = fit(table[:half], None if matrix is None else matrix[:half])
    encoders = model._stored.graph.nodes.encoding.columns
    numbers = [c for c in table.select_dtypes("number") if c in encoders]
    numbers = [column for column in numbers if encoders[column].kind == "number"]

    def warnings(nodes: pd.DataFrame) -> list[str]:
        with recording_warnings() as messages:
            model.predict(nodes, feature_file=() if matrix is None else matrix[nodes.index])
        return messages

    for size, (n_predicted, n_evaluated) in BATCHES.items():
        starts = range(half, len(table) - size + 1, size)
        for number, start in enumerate(starts[:n_predicted]):
            batch = table[start : start + size]
            row = {"table": name, "size": size}
            messages = warnings(batch)
            yield row | {"check": "predict: false alarms", "alarm": bool(messages), "why": messages}
            if number < n_evaluated:
                features = () if matrix is None else matrix[batch.index]
                drift = model.evaluate(batch, feature_file=features).drift.query("kind != 'degree'")
                changes = (
                    drift.query("verdict == 'drift'")[["column", "change"]].to_numpy().tolist()
                )
                yield row | {
                    "check": "evaluate: false alarms",
                    "alarm": bool(changes),
                    "why": changes,
                }
            for column in numbers if number < 2 else ():
                cents = batch.assign(**{column: 100 * batch[column]})
                is_named = any(repr(column) in message for message in warnings(cents))
                yield row | {"check": "predict: columns times 100 named", "alarm": is_named}


def costs() -> Iterator[dict[str, Any]]:
    """Time the check of one row of 20 columns, and `evaluate` on a few rows and on many."""
    random = np.random.default_rng(0)
    n_rows = 205_000
    columns = {f"x{i}": random.lognormal(size=n_rows) for i in range(15)}
    columns |= {f"c{i}": random.choice(list("abcdefgh"), n_rows) for i in range(5)}
    table = labelled(pd.DataFrame(columns))
    model = fit(table[:5000])
    encoding = model._stored.graph.nodes.encoding
    row = table_from_columns("row", {name: table[name][-1:] for name in columns})
    features = encode_rows(row, encoding)
    start = time.process_time()
    for _ in range(1000):
        warn_of_drift(row, encoding, features)
    yield {"check": "predict's check, CPU ms", "size": 1, "value": time.process_time() - start}
    model.evaluate(table[5000:5100])
    for size in (100, 200_000):
        for method in (model.predict, model.evaluate):
            start = time.process_time()
            method(table[5000 : 5000 + size])
            seconds = time.process_time() - start
            yield {"check": f"{method.__name__}, CPU ms", "size": size, "value": 1000 * seconds}


def rows(shows_alarms: bool = False) -> list[dict[str, Any]]:
    logging.getLogger("graphmill").setLevel(logging.ERROR)
    mirror = Path(os.environ["GRAPHMILL_MIRROR"])
    trials = pd.DataFrame(row for case in tables(mirror) for row in alarms(*case))
    if shows_alarms:
        for trial in trials[trials["alarm"] & trials["why"].notna()].itertuples():
            print(trial.table, trial.size, trial.check, trial.why)
    counts = trials.groupby(["check", "size"])["alarm"].agg(value="sum", of="size").reset_index()
    return [*counts.to_dict("records"), *costs()]


if __name__ == "__main__":
    print(pd.DataFrame(rows(shows_alarms=True)).round(3).to_string(index=False))
