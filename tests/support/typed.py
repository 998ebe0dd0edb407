"""Typed graphs, generated or as a user's tables, and single runs on them."""

from pathlib import Path

import numpy as np
import pandas as pd
from support.studies import jobs_of, plan_of, run_plan, write_study
from support.trials import trial

SHOP = {"from": "generated-shop", "options": {"customers": 120, "products": 90, "aisles": 6}}
TYPED = {"from": "generated-typed", "options": {"customers": 150, "products": 80}}
BEFORE_TRAINING = ("download", "ingest", "split", "cluster", "hag", "precompute")


def trial_of(dataset, model, sampler="full", seed=0, **training):
    """The trial of one configuration, with its inputs made."""
    study = write_study(models=[model], samplers=[sampler], dataset=dataset, training=training)
    job = jobs_of(run_plan(plan_of(study), *BEFORE_TRAINING), "train")[0]
    return trial(job, seed)


def same_weights(a, b):
    return bool(a.weights) and all(np.array_equal(a.weights[n], b.weights[n]) for n in a.weights)


def purchases(users=60, items=40, each=12, seed=0):
    """Users of four tastes buy distinct items, mostly to their taste, at distinct times."""
    random = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        weights = np.where(np.arange(items) % 4 == user % 4, 12.0, 1.0)
        for item in random.choice(items, each, replace=False, p=weights / weights.sum()):
            rows.append((f"u{user}", f"{item:03}", "good" if item % 4 == user % 4 else "bad"))
    table = pd.DataFrame(rows, columns=["user", "item", "verdict"])
    return table.assign(when=random.permutation(len(table)))


def purchase_dataset(table, task, **edge_keys):
    table.to_csv("bought.csv", index=False)
    Path("items.csv").write_text(
        "id,colour\n" + "".join(f"{n:03},{'rgby'[n % 4] if n % 3 else 'x'}\n" for n in range(40))
    )
    edges = {"path": "bought.csv", "source": "user", "target": "item", "time": "when"}
    edges |= {"source_type": "user", "target_type": "item", "label": "verdict"} | edge_keys
    return {"nodes": [{"path": "items.csv", "type": "item"}], "edges": [edges], "task": task}
