"""Public graphs, written out as the tables that a user would have.

Each has a column `label` and three splits. They are the first three of the source where it has
its own, and otherwise seeded draws of 60, 20 and 20 per cent of the labelled nodes.
"""

import gzip
import io
import json
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import loadmat

SPLITS = 3
PARTS = np.array(["train", "validation", "test"])
COUNTIES = "000Justin000/gnn-residual-correlation/datasets/election"
MUSAE = "benedekrozemberczki/MUSAE/input"


@dataclass(frozen=True)
class Tables:
    """`matrix` has further features, and `categories` names the columns that hold codes.

    `metric` is that of a published figure. Without one, `init` chooses.
    """

    nodes: pd.DataFrame
    edges: pd.DataFrame
    matrix: sparse.csr_array | None = None
    splits: list[np.ndarray] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    metric: str | None = None


def _numbered(labels: np.ndarray, pairs: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    nodes = pd.DataFrame({"id": np.arange(len(labels)), "label": labels})
    return nodes, pd.DataFrame(pairs, columns=["source", "target"])


def _each_edge_once(adjacency: sparse.sparray) -> np.ndarray:
    upper = sparse.triu(adjacency + adjacency.T, 1, format="coo")
    return np.column_stack([upper.row, upper.col])


def _classes(numbers: np.ndarray) -> np.ndarray:
    return np.array([f"class {number}" for number in numbers])


def heterophilous(name: str, metric: str, mirror: Path) -> Tables:
    file = np.load(mirror / f"yandex-research/heterophilous-graphs/data/{name}.npz")
    nodes, edges = _numbered(_classes(file["node_labels"]), np.sort(file["edges"], axis=1))
    parts = file["val_masks"] + 2 * file["test_masks"]
    splits = list(PARTS[parts[:SPLITS]])
    features = file["node_features"]
    if features.shape[1] > 100:
        return Tables(nodes, edges, sparse.csr_array(features), splits, metric=metric)
    nodes = nodes.join(pd.DataFrame(features).add_prefix("x"))
    return Tables(nodes, edges, splits=splits, metric=metric)


def amazon(name: str, mirror: Path) -> Tables:
    file = np.load(mirror / f"EdisonLeeeee/GraphData/datasets/{name}.npz", allow_pickle=True)
    pairs = _each_edge_once(file["adj_matrix"].item())
    nodes, edges = _numbered(_classes(file["node_label"]), pairs)
    return Tables(nodes, edges, sparse.csr_array(file["node_attr"].item()), metric="accuracy")


def cora(mirror: Path) -> Tables:
    (stem,) = mirror.glob("kimiyoung/planetoid/**/ind.cora.graph")

    def read(part: str) -> np.ndarray:
        return np.load(stem.with_suffix(f".{part}"), allow_pickle=True, encoding="latin1")

    tested = np.loadtxt(stem.with_suffix(".test.index"), int)
    order = np.argsort(np.r_[np.arange(tested.min()), tested])
    matrix = sparse.csr_array(sparse.vstack([read("allx"), read("tx")]))[order]
    labels = np.r_[read("ally"), read("ty")].argmax(1)[order]
    neighbours = dict(read("graph"))
    pairs = sorted({(u, v) for u in neighbours for v in neighbours[u] if u < v})
    return Tables(*_numbered(_classes(labels), np.array(pairs)), matrix)


def cornell5(mirror: Path) -> Tables:
    file = loadmat(mirror / "CUAI/Non-Homophily-Large-Scale/data/facebook100/Cornell5.mat")
    names = ["status", "gender", "major", "minor", "dorm", "year", "school"]
    columns = pd.DataFrame(file["local_info"], columns=names)
    labels = np.array([None, "a", "b"])[columns.pop("gender")]
    nodes, edges = _numbered(labels, _each_edge_once(file["A"]))
    return Tables(nodes.join(columns), edges, categories=list(columns))


def musae(name: str, id_column: str, label: str, mirror: Path) -> Tables:
    targets = pd.read_csv(mirror / MUSAE / f"target/{name}_target.csv").sort_values(id_column)
    pairs = pd.read_csv(mirror / MUSAE / f"edges/{name}_edges.csv").to_numpy()
    active = json.loads((mirror / MUSAE / f"features/{name}.json").read_bytes())
    cells = np.array([(int(node), column) for node in active for column in set(active[node])])
    matrix = sparse.csr_array((np.ones(len(cells), np.float32), tuple(cells.T)))
    return Tables(*_numbered(targets[label].to_numpy(), pairs), matrix)


def counties(mirror: Path) -> Tables:
    """The vote margin of 2012 from six columns, as in Jia and Benson (2020)."""

    def read(name: str, *columns: str) -> pd.DataFrame:
        path = mirror / COUNTIES / f"{name}.csv"
        table = pd.read_csv(path, index_col=0, thousands=",", encoding="latin1")
        return table[list(columns)]

    votes = read("election", "dem_2012", "gop_2012")
    nodes = pd.concat(
        [
            ((votes.gop_2012 - votes.dem_2012) / votes.sum(axis=1)).rename("label"),
            read("income", "MedianIncome2012"),
            read("population", "R_NET_MIG_2012", "R_birth_2012", "R_death_2012"),
            read("education", "BachelorRate2012"),
            read("unemployment", "Unemployment_rate_2012"),
        ],
        axis=1,
        join="inner",
    ).dropna()
    borders = pd.read_csv(
        mirror / COUNTIES / "adjacency.txt", sep="\t", header=None, encoding="latin1"
    )
    edges = borders[[1, 3]].ffill().astype(int).set_axis(["source", "target"], axis=1)
    edges = edges[edges.isin(set(nodes.index)).all(axis=1) & (edges.source != edges.target)]
    return Tables(nodes.rename_axis("id").reset_index(), edges)


def sichuan(mirror: Path) -> Tables:
    with zipfile.ZipFile(mirror / "xxhu94/GAT-COBO/data/Sichuan.zip") as archive:
        columns = pd.read_csv(archive.open("all_feat_with_label.csv")).drop(columns="phone_no_m")
        adjacency = sparse.load_npz(io.BytesIO(archive.read("node_adj_sparse.npz")))
    nodes, edges = _numbered(columns.pop("label").to_numpy(), _each_edge_once(adjacency))
    return Tables(nodes.join(columns), edges)


def vispubdata(mirror: Path) -> Tables:
    """The track, without the columns that give it away."""
    papers = pd.read_csv(mirror / "cscheid/tvcg-vs-vis/vispubdata.csv")
    papers = papers.dropna(subset="Paper DOI").drop_duplicates("Paper DOI")
    names = {"Paper DOI": "id", "Conference": "label", "Paper Title": "title", "Abstract": "text"}
    nodes = papers[list(names)].rename(columns=names)
    cited = papers["References"].str.split(";")
    edges = pd.DataFrame({"source": nodes.id, "target": cited}).explode("target")
    return Tables(nodes, edges[edges.target.isin(nodes.id)])


def aifb(mirror: Path) -> Tables:
    """The published test set. A fifth of the published training set validates."""
    folder = mirror / "pbloem/gated-rgcn/data/aifb"
    with gzip.open(folder / "aifb_stripped.nt.gz", "rt", encoding="utf-8") as lines:
        triples = [line.removesuffix(" .\n").split(" ", 2) for line in lines if line.strip()]
    edges = pd.DataFrame(triples, columns=["source", "relation", "target"])
    names = pd.Index(pd.unique(edges[["source", "target"]].to_numpy().ravel()))
    edges = edges.assign(
        source=names.get_indexer(edges.source), target=names.get_indexer(edges.target)
    )
    nodes = pd.DataFrame({"id": np.arange(len(names)), "label": None})
    parts = np.full(len(names), "", PARTS.dtype)
    for part, file in (("train", "trainingSet.tsv"), ("test", "testSet.tsv")):
        people = pd.read_csv(folder / file, sep="\t")
        rows = names.get_indexer("<" + people.person + ">")
        nodes.loc[rows, "label"] = people.label_affiliation.to_numpy()
        parts[rows] = part
    splits = [parts.copy() for _ in range(SPLITS)]
    for seed, split in enumerate(splits):
        trained = np.random.default_rng(seed).permutation(np.flatnonzero(parts == "train"))
        split[trained[: len(trained) // 5]] = "validation"
    return Tables(nodes, edges, splits=splits, metric="accuracy")


def featureless(read: Callable[[Path], Tables], mirror: Path) -> Tables:
    tables = read(mirror)
    return replace(tables, nodes=tables.nodes[["id", "label"]], matrix=None, categories=[])


facebook = partial(musae, "facebook", "id", "page_type")
GRAPHS: dict[str, Callable[[Path], Tables]] = {
    "tolokers": partial(heterophilous, "tolokers", "roc_auc"),
    "counties": counties,
    "sichuan": sichuan,
    "vispubdata": vispubdata,
    "twitch": partial(musae, "PTBR", "new_id", "mature"),
    "chameleon": partial(musae, "chameleon", "id", "target"),
    "squirrel": partial(heterophilous, "squirrel_filtered", "accuracy"),
    "photo": partial(amazon, "amazon_photo"),
    "computers": partial(amazon, "amazon_cs"),
    "cora": cora,
    "cornell5": cornell5,
    "aifb": aifb,
    "cora-bare": partial(featureless, cora),
    "facebook-bare": partial(featureless, facebook),
}


def random_split(labelled: np.ndarray, seed: int) -> np.ndarray:
    parts = np.full(len(labelled), "", PARTS.dtype)
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labelled))
    parts[rows] = PARTS[np.searchsorted([0.6, 0.8], np.arange(len(rows)) / len(rows), "right")]
    return parts


def write(tables: Tables, split: int, folder: Path) -> list[str]:
    """Write nodes.csv, edges.csv and any matrix.npz. Returns the flags that `init` needs."""
    folder.mkdir(parents=True, exist_ok=True)
    labelled = tables.nodes.label.notna().to_numpy()
    parts = tables.splits[split] if tables.splits else random_split(labelled, split)
    tables.nodes.assign(part=parts).to_csv(folder / "nodes.csv", index=False)
    tables.edges.to_csv(folder / "edges.csv", index=False)
    flags = ["--label=label", *(f"--kind={name}=category" for name in tables.categories)]
    if tables.metric:
        flags.append(f"--metric={tables.metric}")
    if tables.matrix is None:
        return flags
    sparse.save_npz(folder / "matrix.npz", tables.matrix)
    return [*flags, "--feature-file=matrix.npz"]
