"""A reader for DGL's zip file of the Reddit graph of Hamilton et al. 2017."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
from scipy import sparse

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict as Settings


def read(settings: Settings, files: list[Path]) -> Graph:
    with ZipFile(files[0]) as archive:
        sources, targets = sparse.load_npz(archive.open("reddit_graph.npz")).nonzero()
        with np.load(archive.open("reddit_data.npz")) as data:
            features = data["feature"]
            labels = data["label"]
            # `node_types` is 1, 2 or 3 for training, validation or test, the same as `Role`.
            splits = {"public": data["node_types"][None].astype(np.int8)}
    classes = range(labels.max() + 1)
    return build_graph(sources, targets, features, labels, classes, splits=splits)
