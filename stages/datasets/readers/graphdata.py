"""A reader for the .npz files of the GraphData repository, which hold pickled sparse matrices."""

from pathlib import Path

import numpy as np

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict as Settings
from ..pickles import load_object


def read(settings: Settings, files: list[Path]) -> Graph:
    path = files[0]
    sources, targets = load_object(path, "adj_matrix").nonzero()
    features = load_object(path, "node_attr")
    with np.load(path) as archive:
        labels = archive["node_label"]
        metadata = load_object(path, "metadata") if "metadata" in archive else {}
    classes = metadata.get("class_names", range(labels.max() + 1))
    return build_graph(sources, targets, features, labels, classes)
