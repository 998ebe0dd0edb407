"""A reader for DGL's zip file of the PPI graphs of Hamilton et al. 2017, as a disjoint union."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from ...graph.build import build_graph
from ...graph.record import Graph, Role
from ...settings.strict import Strict as Settings

ROLES = {"train": Role.TRAIN, "valid": Role.VALIDATION, "test": Role.TEST}


def read(settings: Settings, files: list[Path]) -> Graph:
    features = []
    labels: list[np.ndarray] = []
    edges = []
    roles = []
    with ZipFile(files[0]) as archive:
        for name, role in ROLES.items():
            offset = sum(map(len, labels))
            links = json.loads(archive.read(f"{name}_graph.json"))["links"]
            edges.append(offset + np.array([(e["source"], e["target"]) for e in links]))
            features.append(np.load(archive.open(f"{name}_feats.npy")))
            labels.append(np.load(archive.open(f"{name}_labels.npy")))
            roles.append(np.full(len(labels[-1]), role, np.int8))
    sources, targets = np.concatenate(edges).T
    x, y = np.concatenate(features), np.concatenate(labels)
    splits = {"public": np.concatenate(roles)[None]}
    return build_graph(sources, targets, x, y, range(y.shape[1]), splits=splits)
