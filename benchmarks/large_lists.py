"""The ten likeliest links of all 317,080 nodes of com-dblp, by `auto`: `make bench-accuracy`.

Memory is the peak of all processes of the command together.
"""

import os
import shutil
from pathlib import Path

import pandas as pd
from commands import measured

WORK = Path("data/benchmarks/large-lists")
REPORTS = Path("reports/benchmarks")
NODES = 317_080


def main() -> None:
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    mirror = Path(os.environ["GRAPHMILL_MIRROR"]).absolute()
    edges = next(mirror.glob("GiulioRossetti/cdlib_datasets/**/dblp.csv.gz"))
    steps = {
        "init": measured(WORK, "init", str(edges), "--task=link"),
        "training": measured(WORK, "run", "study.yaml", "ensemble"),
        "export, lists and report": measured(WORK, "run", "study.yaml"),
        "one list": measured(WORK, "recommend", "reports/study/links/model.h5", "--item=1"),
    }
    lists = pd.read_parquet(WORK / "reports/study/links/recommendations.parquet")
    assert len(lists) == 10 * lists.id.nunique() == 10 * NODES
    table = pd.DataFrame(steps).T.round(1)
    REPORTS.mkdir(parents=True, exist_ok=True)
    table.to_csv(REPORTS / "large-lists.csv")
    print(table.to_string())
    results = pd.read_csv(WORK / "reports/study/results.csv")
    print(results[["model", "status", "validation"]].to_string())


if __name__ == "__main__":
    main()
