"""The questions that each model in tests/format-2 is asked, and what writes that folder.

`python tests/support/format_2.py` writes it again. Never do so once format 2 is released.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

import graphmill

STORED = Path(__file__).parents[1] / "format-2"
TABLES = STORED.with_name("format-1")
QUESTIONS = {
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
    answer = (model.recommend if "k" in QUESTIONS[name] else model.predict)(**QUESTIONS[name])
    return answer if isinstance(answer, pd.DataFrame) else answer.to_pandas()


def write(folder):
    work = Path(shutil.copytree(STORED, folder / "format-2"))
    shutil.copytree(TABLES, folder / "format-1")
    subprocess.run([sys.executable, "-m", "graphmill", "run", "study.yaml"], cwd=work, check=True)
    for model in work.glob("reports/study/*/model.h5"):
        shutil.copy(model, STORED / f"model-{model.parent.name}.h5")
    write_artifacts(work)

    study = yaml.safe_load((STORED / "study.yaml").read_bytes())
    node = study["datasets"]["node"]
    for table in node.values():
        table["path"] = pd.read_csv(STORED / table["path"])
    study["datasets"] = {"node": node}
    study["experiments"] = [study["experiments"][0] | {"datasets": ["node"]}]
    graphmill.fit(study=study).save(STORED / "model-python.h5")

    for name in QUESTIONS:
        answers(name).to_csv(STORED / f"answers-{name}.csv", index=False)


def write_artifacts(work):
    """The graph, the split and the first run of the data set `edge`, with its manifest."""
    manifest = json.loads((work / "data/studies/study.json").read_bytes())
    (dataset,) = (entry for entry in manifest["datasets"] if entry["name"] == "edge")
    configuration = dataset["configurations"][0]
    run = work / configuration["run"]
    shutil.copy(run, STORED / "run.h5")
    shutil.copy(run.parents[2] / "graph.h5", STORED)
    shutil.copy(next(run.parents[2].glob("split/*.h5")), STORED / "split.h5")
    manifest["datasets"] = [dataset | {"configurations": [configuration]}]
    (STORED / "manifest.json").write_text(json.dumps(manifest, indent=1))
    rows = pd.read_csv(work / "reports/study/results.csv", dtype=str)
    rows[rows.dataset == "edge"][:1].dropna(axis=1).to_csv(STORED / "results.csv", index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
