"""A reader for the pickled Planetoid citation graphs of Yang et al. 2016."""

from pathlib import Path

import numpy as np
from scipy import sparse

from ...graph.build import build_graph
from ...graph.record import Graph, Role
from ...settings.strict import Strict as Settings
from ..pickles import load_pickle

N_VALIDATION = 500


def read(settings: Settings, files: list[Path]) -> Graph:
    paths = {path.suffix[1:]: path for path in files}
    test = np.loadtxt(paths.pop("index"), np.int64)
    objects = {name: load_pickle(path.read_bytes()) for name, path in paths.items()}

    # Rows of `tx` belong to the nodes in test.index. CiteSeer's index skips some ids: those
    # nodes have edges, but neither features nor a label.
    n_nodes = len(objects["graph"])
    n_non_test = len(objects["ally"])
    nodes = np.concatenate([np.arange(n_non_test), test])
    rows = sparse.vstack([objects["allx"], objects["tx"]]).tocoo()
    features = sparse.csr_array((rows.data, (nodes[rows.row], rows.col)), (n_nodes, rows.shape[1]))
    labels = np.full(n_nodes, -1)
    labels[nodes] = np.concatenate([objects["ally"], objects["ty"]]).argmax(1)

    def split(n_train: int) -> np.ndarray:
        roles = np.zeros((1, n_nodes), np.int8)
        roles[0, :n_train] = Role.TRAIN
        roles[0, n_train : n_train + N_VALIDATION] = Role.VALIDATION
        roles[0, test] = Role.TEST
        return roles

    # `full` is the split of FastGCN (Chen et al. 2018).
    splits = {"public": split(len(objects["y"])), "full": split(n_non_test - N_VALIDATION)}
    edges = np.array([(u, v) for u, neighbours in objects["graph"].items() for v in neighbours])
    classes = range(objects["y"].shape[1])
    return build_graph(edges[:, 0], edges[:, 1], features, labels, classes, splits=splits)
