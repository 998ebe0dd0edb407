"""Lists of links and of items, beside the strongest plain methods: `make bench-accuracy`.

links       `auto` against resource allocation, by recall at 10, from `init` with nothing edited
ncn         NCN's Hits@100 under its paper's protocol
movielens   `auto` against a tuned EASE, by NDCG at 10, split by time and by chance

Scores are those of validation, and `--final` shows those of the test.
"""

import argparse
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ease_script
import h5py
import pandas as pd
import user_tables
import yaml
from compare import REPORTS, WORK, graphmill
from scipy import sparse

MIRROR = Path(os.environ.get("GRAPHMILL_MIRROR", ""))
GRAPHS: dict[str, Callable[[Path], user_tables.Tables]] = {
    "cora": user_tables.cora,
    "facebook": user_tables.facebook,
    "photo": user_tables.GRAPHS["photo"],
    "vispubdata": user_tables.vispubdata,
}
SPLITS = 3
NCN_SPLITS = 5
# NCN's Hits@100 (Wang et al. 2024).
PUBLISHED = {"cora": 89.1, "citeseer": 91.6}
Row = dict[str, Any]


def empty_folder(name: str) -> Path:
    folder = WORK / "lists" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def run(folder: Path) -> Iterator[Row]:
    """A row for each seed of each model of the folder's study."""
    started = time.perf_counter()
    graphmill(folder, "run", "study.yaml")
    seconds = time.perf_counter() - started
    for row in pd.read_csv(folder / "reports/study/results.csv").itertuples():
        method = "auto" if row.model == "reranker" else row.model
        scores = {"validation": 100 * row.validation, "test": 100 * row.test}
        yield {"data": row.dataset, "method": method, "seconds": seconds} | scores


def links() -> Iterator[Row]:
    for name, read in GRAPHS.items():
        folder = empty_folder(name)
        tables = read(MIRROR)
        tables.nodes.drop(columns="label").to_csv(folder / "nodes.csv", index=False)
        tables.edges.to_csv(folder / "edges.csv", index=False)
        flags = ["--task=link", f"--name={name}"]
        if tables.matrix is not None:
            sparse.save_npz(folder / "matrix.npz", tables.matrix)
            flags.append("--feature-file=matrix.npz")
        graphmill(folder, "init", "nodes.csv", "edges.csv", *flags)
        yield from run(folder)


def ncn() -> Iterator[Row]:
    folder = empty_folder("ncn")
    split = {"train": 0.7, "validation": 0.1, "count": NCN_SPLITS}
    keys = {"task": {"name": "link", "k": 100}, "metric": "hits", "split": split}
    datasets = {f"{name}-hits": {"from": name} | keys for name in PUBLISHED}
    experiments = [{"datasets": list(datasets), "models": [{"name": "ncn", "recipe": "paper"}]}]
    study = {"seeds": NCN_SPLITS, "datasets": datasets, "experiments": experiments}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    yield from run(folder)
    for name, score in PUBLISHED.items():
        yield {"data": f"{name}-hits", "method": "published", "test": score}


def movielens() -> Iterator[Row]:
    source = (MIRROR / "smanihwr/ml-latest-small").absolute()
    tables = [str(next(source.rglob(name))) for name in ("movies.csv", "ratings.csv")]
    for name, splits in (("movielens-by-time", 1), ("movielens-by-chance", SPLITS)):
        folder = empty_folder(name)
        flags = ["--task=recommend", f"--name={name}", *["--time=none"] * (splits > 1)]
        graphmill(folder, "init", *tables, *flags)
        study = yaml.safe_load((folder / "study.yaml").read_bytes()) | {"seeds": splits}
        study["datasets"][name]["split"] = {"count": splits}
        (folder / "study.yaml").write_text(yaml.safe_dump(study))
        yield from run(folder)
        with h5py.File(next(folder.glob("data/artifacts/*/split/*.h5"))) as file:
            for draw in (file[f"examples/{number}"] for number in range(splits)):
                rows = pd.DataFrame(draw["pairs"][:], columns=["user", "item"])
                rows = rows.assign(rating=draw["weights"][:], part=draw["roles"][:])
                yield {"data": name, "method": "script"} | dict(100 * ease_script.scores(rows))


PARTS = {"links": links, "ncn": ncn, "movielens": movielens}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--final", action="store_true", help="show the test scores")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    part = "test" if options.final else "validation"

    REPORTS.mkdir(parents=True, exist_ok=True)
    for name in options.parts:
        rows = pd.DataFrame(PARTS[name]())
        by_method = rows.groupby(["data", "method"], sort=False)
        table = by_method[part].agg(["mean", "std"]).join(by_method.seconds.mean()).round(2)
        table.to_csv(REPORTS / f"{name}-{part}.csv")
        print(table.to_string(), flush=True)


if __name__ == "__main__":
    main()
