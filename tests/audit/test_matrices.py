"""The columns of a feature matrix are audited like those of a table, wherever it comes from."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from support.exports import fit_trees, init, quoted, random_edges

import graphmill

pytestmark = pytest.mark.usefixtures("folder")

N = 600
RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(3, size=N)
NOISE = (RANDOM.random((N, 200)) < 0.05).astype(np.float32)
EDGES = random_edges(N, 4 * N)
NODES = pd.DataFrame({"id": np.arange(N), "label": np.array(list("abc"))[LABELS]})


def with_matrix(x, *flags, nodes=NODES):
    sparse.save_npz("x.npz", sparse.csr_array(x))
    return init({"nodes": nodes, "edges": EDGES}, "--feature-file", "x.npz", *flags)


@pytest.mark.parametrize("copy", [LABELS, np.eye(3)[LABELS]], ids=["codes", "one-hot"])
def test_a_copy_of_the_label_is_zeroed_in_training_and_in_new_rows(copy):
    x = np.column_stack([NOISE, copy])
    output, entry = with_matrix(x, "--label", "label")
    assert "node.matrix_200, because it is" in output
    model = fit_trees(entry, models=["mlp"])
    assert quoted(model) == pytest.approx(33, abs=12)
    new = pd.DataFrame({"id": [N, N + 1]})
    rows = np.zeros((2, x.shape[1]))
    rows[1, 200:] = 2
    first, second = model.predict(new, feature_file=rows).drop(columns="id").to_numpy().tolist()
    assert first == second


def test_trust_keeps_a_column_of_a_matrix():
    x = np.column_stack([NOISE, LABELS])
    output, entry = with_matrix(x, "--label", "label", "--trust", "matrix_200")
    assert "kept on trust" in output
    assert quoted(fit_trees(entry)) == 100


def test_a_word_of_one_class_survives():
    word = (LABELS == 0) & (np.random.default_rng(1).random(N) < 0.6)
    assert "excluded" not in with_matrix(np.column_stack([NOISE, word]), "--label", "label")[0]


def test_a_degree_in_a_matrix_leaks_held_out_links():
    x = np.column_stack([np.bincount(EDGES.stack(), minlength=N), NOISE])
    output, _ = with_matrix(x, "--task", "link", nodes=NODES[["id"]])
    assert "node.matrix_0, because it follows the number" in output
    graphmill.save_graph("saved.h5", EDGES, NODES, label="label", matrix=x)
    with pytest.raises(graphmill.GraphmillError, match=r"matrix_0 follows the number"):
        fit_trees({"graph": "saved.h5", "task": "link"})


def test_a_folder_in_ogbs_layout_is_audited():
    Path("mine/raw").mkdir(parents=True)
    files = {
        "num-node-list": [N],
        "edge": EDGES,
        "node-feat": np.column_stack([NOISE[:, :5], LABELS]),
        "node-label": LABELS,
    }
    for name, values in files.items():
        np.savetxt(f"mine/raw/{name}.csv.gz", values, "%d", ",")
    assert quoted(fit_trees({"ogb": "mine"})) == pytest.approx(33, abs=12)
    assert quoted(fit_trees({"ogb": "mine", "trust": ["node"]})) == 100


@pytest.mark.parametrize("layout", ["tu", "tables"])
def test_a_column_of_nodes_that_repeats_their_graphs_label_is_excluded(layout):
    labels, index = LABELS[: N // 2] % 2, np.arange(N) // 2
    pairs = np.arange(N).reshape(-1, 2)
    x = np.column_stack([np.random.default_rng(1).normal(size=N), labels[index]])
    if layout == "tu":
        Path("T").mkdir()
        files = {"A": pairs + 1, "graph_indicator": index + 1, "graph_labels": labels}
        for name, values in files.items():
            np.savetxt(f"T/T_{name}.txt", values, "%d", ",")
        np.savetxt("T/T_node_attributes.txt", x, delimiter=",")
        entry = {"tu": "T"}
    else:
        entry = {
            "nodes": {
                "path": pa.table({"id": np.arange(N), "graph": index, "a": x[:, 0], "b": x[:, 1]}),
                "graph": "graph",
            },
            "edges": {"path": pa.table({"source": pairs[:, 0], "target": pairs[:, 1]})},
            "graphs": {"path": pa.table({"id": np.arange(N // 2), "y": labels}), "label": "y"},
        }
    assert quoted(fit_trees(entry | {"split": "random"})) < 85  # 67 by chance
