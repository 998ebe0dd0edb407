"""A reader for the .npz files of Platonov et al. 2023, each with ten splits."""

from pathlib import Path

import numpy as np

from ...graph.build import build_graph
from ...graph.record import Graph, Role
from ...settings.strict import Strict as Settings


def read(settings: Settings, files: list[Path]) -> Graph:
    with np.load(files[0]) as archive:
        edges = archive["edges"]
        features = archive["node_features"]
        classes, labels = np.unique(archive["node_labels"], return_inverse=True)
        masks = [archive[f"{subset}_masks"] for subset in ("train", "val", "test")]
    splits = {"public": np.select(masks, [Role.TRAIN, Role.VALIDATION, Role.TEST]).astype(np.int8)}
    return build_graph(edges[:, 0], edges[:, 1], features, labels, classes.tolist(), splits=splits)
