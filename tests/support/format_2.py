"""The request that each model in tests/format-2 has answered. Those files are never regenerated."""

from pathlib import Path

import pandas as pd

import graphmill

STORED = Path(__file__).parents[1] / "format-2"
TABLES = STORED.with_name("format-1")
REQUESTS = {
    "node": {"nodes": TABLES / "nodes.csv"},
    "classical": {"nodes": TABLES / "nodes.csv"},
    "auto": {"nodes": TABLES / "nodes.csv"},
    "link": {"pairs": TABLES / "edges.csv"},
    "edge": {"pairs": STORED / "payments.csv"},
    "forecast": {"pairs": STORED / "payments.csv"},
    "typed": {"nodes": {"person": TABLES / "nodes.csv"}},
    "graph": {"nodes": TABLES / "atoms.csv", "edges": TABLES / "bonds.csv"},
    "recommend": {"users": ["R001", "R002"], "items": ["B065"], "k": 3},
    "links": {"items": pd.read_csv(TABLES / "nodes.csv").iloc[:2, 0].tolist(), "k": 3},
    "history": {"users": ["R001", "R002"], "items": ["B065"], "k": 3},
    "python": {"nodes": TABLES / "nodes.csv"},
}


def answers(name):
    model = graphmill.load(STORED / f"model-{name}.h5")
    answer = (model.recommend if "k" in REQUESTS[name] else model.predict)(**REQUESTS[name])
    return answer if isinstance(answer, pd.DataFrame) else answer.to_pandas()
