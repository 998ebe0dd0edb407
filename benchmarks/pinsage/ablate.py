"""The design of DGL's PinSage example, on Graphmill's split of MovieLens: `make bench-pinsage`.

Its vectors are judged by Graphmill's own task, in the round that validates best. Hit rates are
those of validation, and `--final` shows those of the test.
"""

import argparse
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from graphmill.estimators.base import Context
from graphmill.estimators.trial import Trial
from graphmill.graph.record import Role
from graphmill.ranking.products import EmbeddingScorer
from graphmill.study.plan import Plan
from graphmill.study.resolve import load_study
from graphmill.tasks.base import Outputs
from graphmill.tasks.histories import HistoryTask

WORK = Path("data/benchmarks/pinsage")
REPORTS = Path("reports/benchmarks")
# The related pairs are two steps of a walk, as in the example, or a user's successive films.
VARIANTS = ("walks", "walks-content", "successive", "successive-content")


def movielens() -> HistoryTask:
    """The task of the study `recommend`, whose split has been made."""
    jobs = Plan([load_study(Path("workflow/studies/recommend.yaml"))]).jobs.values()
    job = next(j for j in jobs if j.stage == "train" and j.settings.model.name == "mlp")
    return cast(HistoryTask, Trial(job.inputs, job.settings, Context()).task)


def write_inputs(task: HistoryTask) -> None:
    users, items = task.pairs[task.roles == Role.TRAIN].T
    pairs = np.column_stack([users - users.min(), items - task.items.start])
    features = sparse.csr_array(task.input.view.features)[task.items].toarray()
    WORK.mkdir(parents=True, exist_ok=True)
    np.savez(WORK / "inputs.npz", pairs=pairs, features=features)


def train(variant: str, seed: int) -> None:
    script = Path(__file__).with_name("dgl_example.py")
    command: list[str | Path] = [
        Path(".peers/dgl/bin/python").absolute(),
        script,
        WORK,
        variant,
        str(seed),
    ]
    subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})


def scores(task: HistoryTask, variant: str, seed: int) -> dict[str, float]:
    rounds = []
    for of_items in np.load(WORK / f"dgl-{variant}-{seed}.npy"):
        vectors = np.zeros((len(task.input.view.visible), of_items.shape[1]), np.float32)
        vectors[task.items] = of_items
        outputs = Outputs(torch.from_numpy(vectors), scorer=EmbeddingScorer(vectors))
        rounds.append((task.validate(outputs)[1], outputs))
    validation, outputs = max(rounds, key=lambda one: one[0])
    return {"validation": 100 * validation, "test": 100 * task.test(outputs)["hit_rate"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--final", action="store_true", help="show the test scores")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    part = "test" if options.final else "validation"

    task = movielens()
    write_inputs(task)
    runs = list(product(VARIANTS, range(options.seeds)))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(train, *zip(*runs, strict=True)))
    rows = pd.DataFrame({"variant": run[0]} | scores(task, *run) for run in runs)
    table = rows.groupby("variant", sort=False)[part].agg(["mean", "std"]).round(2)
    REPORTS.mkdir(parents=True, exist_ok=True)
    table.to_csv(REPORTS / f"pinsage-{part}.csv")
    print(table.to_string())


if __name__ == "__main__":
    main()
