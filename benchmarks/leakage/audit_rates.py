"""How often the leakage audit catches a leak, and raises a false alarm: `make bench-leakage`.

Each random database is fitted with `trees`, and scored on the period after its export. If it has a
leak, it is also fitted with that leak trusted, which shows how far the leak inflates the score.
"""

import argparse
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from leaky_databases import Case, random_case
from sklearn.metrics import roc_auc_score

import graphmill
from graphmill.api.frames import Inputs
from graphmill.api.new_study import audited_study
from graphmill.schema.infer import InputTables, infer_schema
from graphmill.schema.options import InitOptions

REPORT = Path("reports/benchmarks/leakage.csv")
MIN_INFLATION = 3


class Outcome(NamedTuple):
    """What was excluded, and ROC AUCs in points. `margin` is two standard errors of their gap."""

    excluded: list[str]
    quoted: float
    true: float
    margin: float


def evaluate(case: Case, trust: list[str]) -> Outcome:
    inputs = Inputs()
    names = {name: inputs.add_table(frame, name) for name, frame in case.tables.items()}
    options = InitOptions.of(case.question | {"trust": trust})
    inferred = infer_schema(InputTables(linked=names, sources=inputs.sources), options)
    study = audited_study(inferred, options).content
    ((name, entry),) = study["datasets"].items()
    entry["nodes"] = [table | {"path": case.tables[table["path"]]} for table in entry["nodes"]]
    study["experiments"] = [{"datasets": [name], "models": ["trees"]}]
    model = graphmill.fit(study=study, progress=False)
    test = model.predictions.query("split == 'test'")
    future = model.predict(case.new_rows or None, at=case.at)
    outcomes = case.outcomes[future.id.astype(int)]
    quoted, quoted_variance = auc(test.label.astype(int), test.probability_1)
    true, true_variance = auc(outcomes, future.probability_1)
    margin = 2 * np.sqrt(quoted_variance + true_variance)
    return Outcome(list(entry.get("leaks", {})), 100 * quoted, 100 * true, 100 * margin)


def auc(labels: Any, scores: Any) -> tuple[float, float]:
    """Return the ROC AUC, and its variance as Hanley and McNeil (1982) estimate it."""
    a = roc_auc_score(labels, scores)
    n_positive, n_negative = labels.sum(), len(labels) - labels.sum()
    spread = (n_positive - 1) * (a / (2 - a) - a**2) + (n_negative - 1) * (
        2 * a**2 / (1 + a) - a**2
    )
    return a, (a * (1 - a) + spread) / (n_positive * n_negative)


def measure(seed: int) -> dict[str, Any]:
    case = random_case(seed)
    outcome = evaluate(case, [])
    is_caught = set(case.planted) <= set(outcome.excluded)
    unaudited = evaluate(case, case.planted) if outcome.excluded and case.planted else outcome
    return {
        "seed": seed,
        "leak": case.leak,
        "caught": is_caught,
        "false_alarms": " ".join(sorted(set(outcome.excluded) - set(case.planted))),
        "inflation": unaudited.quoted - unaudited.true,
        "gap": outcome.quoted - outcome.true,
        "within_margin": abs(outcome.quoted - outcome.true) <= outcome.margin,
    }


def summarise(results: pd.DataFrame) -> str:
    clean, leaky = results[results.leak == "none"], results[results.leak != "none"]
    harmful = leaky[leaky.inflation > MIN_INFLATION]
    rates = {
        f"caught, of the leaks that inflate by over {MIN_INFLATION} points": harmful.caught,
        "caught, of all leaks": leaky.caught,
        "false alarms, without a leak": clean.false_alarms != "",
        "false alarms, beside a leak": leaky.false_alarms != "",
        "quoted score within the margin, with a leak": leaky.within_margin,
        "quoted score within the margin, without": clean.within_margin,
    }
    by_kind = results.groupby("leak").agg(
        n=("seed", "size"),
        caught=("caught", "sum"),
        inflation=("inflation", "mean"),
        gap=("gap", "mean"),
    )
    lines = (f"{name}: {x.sum()} of {len(x)}, {x.mean():.1%}" for name, x in rates.items())
    return "\n".join([by_kind.round(1).to_string(), *lines])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--databases", type=int, default=300)
    # The audit's thresholds were chosen on seeds below 1,000.
    parser.add_argument("--first-seed", type=int, default=10_000)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds = range(options.first_seed, options.first_seed + options.databases)
    results = pd.DataFrame(map(measure, seeds))
    REPORT.parent.mkdir(parents=True, exist_ok=True)
    results.to_csv(REPORT, index=False)
    print(summarise(results))


if __name__ == "__main__":
    main()
