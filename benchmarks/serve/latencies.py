"""`make bench-serve`: the cost of a saved model's answers, beside LightGBM's for one row.

Arguments name the parts to run. The models are trained on the first run, and then reused.
"""

import sys
from pathlib import Path

import forecast
import nodes
import pandas as pd
import ranking
import server

PARTS = {"nodes": nodes, "forecast": forecast, "ranking": ranking, "server": server}
REPORTS = Path("reports/benchmarks")


def main(names: list[str]) -> None:
    REPORTS.mkdir(parents=True, exist_ok=True)
    for name in names or PARTS:
        table = pd.DataFrame(PARTS[name].rows()).round(3)
        table.to_csv(REPORTS / f"serve-{name}.csv", index=False)
        print(table.to_string(index=False), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
