"""On tiny, constant, empty and odd tables, the audit raises no exception and no NumPy warning."""

import numpy as np
import pandas as pd
import pytest
from support.commands import in_this_process
from support.exports import day

pytestmark = [
    pytest.mark.usefixtures("folder"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]


def odd_columns(random, n):
    columns = {
        "constant": np.ones(n),
        "empty": [None] * n,
        "rare": np.where(random.random(n) < 0.02, 1.5, np.nan),
        "flag": random.random(n) < 0.5,
        "visits": random.poisson(1, n),
        "huge": random.normal(size=n) * 1e30,
        "kind": random.choice(["a", "b", "NA"], n),
        "tags": random.choice(["a|b", "b|c", ""], n),
        "vector": [f"[{x:.2f}, 0.5]" for x in random.random(n)],
        "closed": pd.Series(day(random.uniform(0, 900, n))).where(random.random(n) < 0.3),
        "position": np.arange(n) // 3,
    }
    return {name: values for name, values in columns.items() if random.random() < 0.4}


def odd_export(random):
    n, m = random.choice([3, 35, 200]), random.choice([12, 70, 600])
    owners = pd.Series(random.integers(random.choice([1, 2, n]), size=m) + 1, dtype="Int64")
    days = random.choice([random.uniform(0, 700, m), np.arange(m) * 700 // m // 100 * 100.0])
    tables = {
        "users": {"user_id": np.arange(n) + 1} | odd_columns(random, n),
        "events": {"event_id": np.arange(m) + 1, "user_id": owners, "created": day(days)},
        "notes": {"event_id": random.integers(m, size=m)[: random.choice([2, m])] + 1},
    }
    tables["events"] |= odd_columns(random, m) | {
        "y": random.integers(random.choice([2, 50]), size=m)
    }
    tables["notes"] |= odd_columns(random, len(tables["notes"]["event_id"]))
    if random.random() < 0.5:
        tables["users"]["joined"] = day(np.zeros(n))
    if random.random() < 0.3:
        tables["events"]["user_id"] = owners.where(random.random(m) < 0.5)
    if random.random() < 0.3:
        tables["events"]["y"] = pd.Series(tables["events"]["y"]).where(random.random(m) < 0.7)
    tables["edges"] = {
        "source": random.integers(n, size=m) + 1,
        "target": owners,
        "y": tables["events"]["y"],
    }
    tables["nodes"] = tables["users"] | {"y": random.choice(["a", "b", "c", None], n)}
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


LINKED = ["--tables", "users.csv", "--tables", "events.csv", "--tables", "notes.csv"]
QUESTIONS = [
    [*LINKED, "--time", "events.created", "--any", "events", "--within", "100d"],
    [*LINKED, "--time", "events.created", "--label", "events.y", "--known-after", "1d"],
    [*LINKED, "--time", "events=none", "--label", "events.y"],
    ["nodes.csv", "edges.csv", "--id", "user_id", "--label", "y"],
    ["users.csv", "edges.csv", "--id", "user_id", "--task", "link"],
    ["users.csv", "edges.csv", "--id", "user_id", "--task", "edge", "--label", "y"],
]


@pytest.mark.slow
def test_init_succeeds_or_gives_a_message():
    n_exports, n_written = 12, 0
    for seed in range(n_exports):
        for name, frame in odd_export(np.random.default_rng(seed)).items():
            frame.to_csv(f"{name}.csv", index=False)
        for question in QUESTIONS:
            has_failed, output = in_this_process(["init", *question, "--force"])
            assert "Traceback" not in output
            n_written += not has_failed
    assert n_written > 2 * n_exports
