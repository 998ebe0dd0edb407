"""DGL's zip file of the Reddit graph of Hamilton et al. 2017."""

from pathlib import Path
from zipfile import ZipFile

import numpy as np
from scipy import sparse

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    pass


def read(settings: Settings, files: list[Path]) -> Graph:
    with ZipFile(files[0]) as archive:
        sources, destinations = sparse.load_npz(archive.open("reddit_graph.npz")).nonzero()
        with np.load(archive.open("reddit_data.npz")) as data:
            # Its `node_types` are 1, 2 and 3 for training, validation and test, as `Role`'s are.
            features = data["feature"]
            labels = data["label"]
            roles = data["node_types"]
    splits = {"public": roles[None].astype(np.int8)}
    return build_graph(
        sources, destinations, features, labels, range(labels.max() + 1), splits=splits
    )
