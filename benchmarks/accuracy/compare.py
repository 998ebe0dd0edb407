"""`auto` beside a plain LightGBM script and the models that 0.1.0 compared: `make bench-accuracy`.

Graphmill gets each graph as a user's tables, through `init` and `run` with nothing edited. Scores
are those of validation, so that the portfolio can be developed without a look at the test labels.
`--final` shows the test scores. A run that has finished is not repeated.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import boosted
import pandas as pd
import user_tables
import yaml

WORK = Path("data/benchmarks/accuracy")
REPORTS = Path("reports/benchmarks")
METHODS = ("auto", "script", "old")


def graphmill(folder: Path, *arguments: str) -> None:
    command = [sys.executable, "-m", "graphmill", *arguments]
    with (folder / "log.txt").open("a") as log:
        subprocess.run(command, cwd=folder, check=True, stdout=log, stderr=log)


def init(folder: Path, flags: list[str], name: str) -> dict[str, Any]:
    graphmill(folder, "init", "nodes.csv", "edges.csv", "--force", f"--out={name}.yaml", *flags)
    return yaml.safe_load((folder / f"{name}.yaml").read_bytes())


def as_in_old_release(study: dict[str, Any], tables: user_tables.Tables) -> dict[str, Any]:
    """The study that `init` wrote in 0.1.0, which also knew neither relations nor direction."""
    small = 2 * len(tables.edges) + 10 * len(tables.nodes) <= 10**6
    models = ["mlp", "sgc", "gcn", "sage", "gat"] if small else ["mlp", "sgc", "gcn", "sage"]
    if tables.nodes.shape[1] == 2 and tables.matrix is None and len(tables.nodes) > 2**13:
        models.remove("sgc")
    full = {} if small else {"epochs": 300, "patience": 30}
    sampled = {"epochs": 200, "patience": 20} if small else {"epochs": 50, "patience": 5}
    experiments = [
        {"models": models, "training": full},
        {"models": ["sage"], "samplers": ["neighbor", "cluster"], "training": sampled},
    ]
    study["datasets"]["label"]["edges"].pop("relation", None)
    listed = [experiment | {"datasets": ["label"]} for experiment in experiments]
    return study | {"seeds": 3 if small else 2, "experiments": listed}


def winner(folder: Path, study: str) -> dict[str, float]:
    """The mean scores of the first row of the leaderboard."""
    results = pd.read_csv(folder / f"reports/{study}/results.csv", keep_default_na=False)
    design = results[["model", "sampler", "variant"]]
    first = results[(design == design.iloc[0]).all(axis=1)]
    return {part: first[part].astype(float).mean() for part in ("validation", "test")}


def measure(method: str, tables: user_tables.Tables, split: int, folder: Path) -> dict[str, Any]:
    flags = user_tables.write(tables, split, folder)
    started = time.perf_counter()
    study = init(folder, [*flags, "--undirected"] if method == "old" else flags, method)
    dataset = study["datasets"]["label"]
    metric = "log_r2" if dataset["nodes"].get("logarithm") else dataset["metric"]
    if method == "script":
        started = time.perf_counter()
        scores = boosted.scores(folder, metric, tables.categories)
    else:
        if method == "old":
            (folder / "old.yaml").write_text(yaml.safe_dump(as_in_old_release(study, tables)))
        graphmill(folder, "run", f"{method}.yaml")
        scores = winner(folder, method)
    return scores | {"metric": metric, "seconds": time.perf_counter() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--final", action="store_true", help="show the test scores")
    parser.add_argument("--graphs", nargs="+", choices=user_tables.GRAPHS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--splits", type=int, default=user_tables.SPLITS)
    options = parser.parse_args()
    part = "test" if options.final else "validation"

    rows = []
    for graph in options.graphs or user_tables.GRAPHS:
        tables = user_tables.GRAPHS[graph](Path(os.environ["GRAPHMILL_MIRROR"]))
        for method in options.methods:
            for split in range(options.splits):
                folder = WORK / method / f"{graph}-{split}"
                if not (done := folder / "scores.json").exists():
                    done.write_text(json.dumps(measure(method, tables, split, folder)))
                found = json.loads(done.read_bytes())
                row = {"graph": graph, "metric": found["metric"], "method": method, "split": split}
                rows.append(row | {part: 100 * found[part], "seconds": found["seconds"]})
                print(
                    *(f"{cell:.1f}" if type(cell) is float else cell for cell in rows[-1].values()),
                    flush=True,
                )

    table = pd.DataFrame(rows)
    REPORTS.mkdir(parents=True, exist_ok=True)
    table.round(2).to_csv(REPORTS / f"accuracy-{part}.csv", index=False)
    means = table.pivot_table([part, "seconds"], ["graph", "metric"], "method", margins=True)
    print(means.round(1).to_string())


if __name__ == "__main__":
    main()
