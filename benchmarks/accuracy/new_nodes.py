"""The score of local prediction beside that of recomputing the whole graph.

On each graph of `compare.py`, a tenth of the nodes is withheld with its edges, and `auto` is fitted
on the rest. The withheld nodes then arrive as one request, or with the whole graph listed.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import user_tables
from sklearn import metrics

import graphmill

WORK = Path("data/bench-serve/new-nodes")
NEW_FRACTION = 0.1
N_RESAMPLES = 200


def score(labels: pd.Series, predicted: pd.DataFrame, metric: str | None, is_skewed: bool) -> float:
    """Return the graph's metric in points. That of a regression is R², of logarithms if skewed."""
    if "lower" in predicted:
        y, estimates = labels.to_numpy(float), predicted.prediction.to_numpy()
        return 100 * metrics.r2_score(*(np.log([y, estimates]) if is_skewed else (y, estimates)))
    if metric == "roc_auc" or (metric is None and labels.nunique() == 2):
        column = predicted.columns[-1]
        is_positive = labels.astype(str).str.lower() == column.removeprefix("probability_").lower()
        return 100 * metrics.roc_auc_score(is_positive, predicted[column])
    return 100 * metrics.accuracy_score(labels.astype(str), predicted.prediction.astype(str))


def fitted(name: str, tables: user_tables.Tables) -> graphmill.Model:
    if not (path := WORK / f"{name}.h5").exists():
        keys: dict[str, Any] = {"feature_file": tables.matrix, "metric": tables.metric}
        keys["kinds"] = dict.fromkeys(tables.categories, "category") or None
        keys = {key: value for key, value in keys.items() if value is not None}
        WORK.mkdir(parents=True, exist_ok=True)
        graphmill.fit(tables.nodes, tables.edges, label="label", progress=False, **keys).save(path)
    return graphmill.load(path)


def measure(name: str) -> dict[str, Any]:
    tables = user_tables.GRAPHS[name](Path(os.environ["GRAPHMILL_MIRROR"]))
    nodes, edges, matrix = tables.nodes, tables.edges, tables.matrix
    is_new = np.random.default_rng(0).random(len(nodes)) < NEW_FRACTION
    is_new_edge = edges[["source", "target"]].isin(set(nodes.id[is_new])).any(axis=1).to_numpy()
    old_matrix = None if matrix is None else matrix[~is_new]
    model = fitted(
        name, replace(tables, nodes=nodes[~is_new], edges=edges[~is_new_edge], matrix=old_matrix)
    )
    is_scored = is_new & nodes.label.notna().to_numpy()
    predictions = {}
    everything = np.ones(len(nodes), bool), np.ones(len(edges), bool)
    for way, (listed, linked) in {"whole": everything, "local": (is_new, is_new_edge)}.items():
        predicted = model.predict(
            nodes[listed].drop(columns="label"),
            edges[linked],
            ids=nodes.id[is_scored],
            feature_file=() if matrix is None else matrix[listed],
        )
        predictions[way] = predicted.reset_index(drop=True)
    labels = nodes.label[is_scored].reset_index(drop=True)
    is_skewed = labels.dtype.kind in "if" and labels.min() > 0 and labels.skew() > 2

    def scores(rows: np.ndarray) -> list[float]:
        frames = (frame.iloc[rows] for frame in predictions.values())
        return [score(labels.iloc[rows], frame, tables.metric, is_skewed) for frame in frames]

    whole, local = scores(np.arange(len(labels)))
    resamples = np.random.default_rng(0).integers(len(labels), size=(N_RESAMPLES, len(labels)))
    error = np.diff(list(map(scores, resamples))).std()
    figures = {"whole": whole, "local": local, "difference": local - whole, "standard_error": error}
    return {"graph": name, "new_nodes": len(labels)} | {k: round(x, 2) for k, x in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=user_tables.GRAPHS)
    rows = []
    for name in parser.parse_args().graphs or user_tables.GRAPHS:
        rows.append(measure(name))
        print(*rows[-1].values(), flush=True)
    Path("reports/benchmarks").mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv("reports/benchmarks/serve-new-nodes.csv", index=False)


if __name__ == "__main__":
    main()
