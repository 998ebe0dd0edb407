"""A reader for the pickled Planetoid citation graphs of Yang et al. 2016."""

from pathlib import Path

import numpy as np
from scipy import sparse

from ...graph.build import build_graph
from ...graph.record import Graph, Role
from ...settings.strict import Strict as Settings
from ..pickles import load_pickle

VALIDATION_NODES = 500


def read(settings: Settings, files: list[Path]) -> Graph:
    paths = {path.suffix[1:]: path for path in files}
    test = np.loadtxt(paths.pop("index"), np.int64)
    parts = {}
    for name, path in paths.items():
        with path.open("rb") as file:
            parts[name] = load_pickle(file)

    # Rows of `tx` belong to the nodes in test.index. CiteSeer's index skips some ids: those
    # nodes have edges, but neither features nor a label.
    count = len(parts["graph"])
    non_test = len(parts["ally"])
    nodes = np.concatenate([np.arange(non_test), test])
    rows = sparse.vstack([parts["allx"], parts["tx"]]).tocoo()
    features = sparse.csr_array((rows.data, (nodes[rows.row], rows.col)), (count, rows.shape[1]))
    labels = np.full(count, -1)
    labels[nodes] = np.concatenate([parts["ally"], parts["ty"]]).argmax(1)

    def split(training: int) -> np.ndarray:
        roles = np.zeros((1, count), np.int8)
        roles[0, :training] = Role.TRAIN
        roles[0, training : training + VALIDATION_NODES] = Role.VALIDATION
        roles[0, test] = Role.TEST
        return roles

    # `full` is the split of FastGCN (Chen et al. 2018).
    splits = {"public": split(len(parts["y"])), "full": split(non_test - VALIDATION_NODES)}
    edges = np.array([(u, v) for u, neighbours in parts["graph"].items() for v in neighbours])
    classes = range(parts["y"].shape[1])
    return build_graph(edges[:, 0], edges[:, 1], features, labels, classes, splits=splits)
