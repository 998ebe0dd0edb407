"""A reader for the heterogeneous graphs of Wang et al. 2021. Every relation starts at a paper."""

from pathlib import Path

import numpy as np
from pydantic import Field
from scipy import sparse

from ...graph.build import Edges, build_heterogeneous, build_nodes
from ...graph.record import Events, Graph, Role
from ...settings.strict import Strict

# Files are named by the initials of the node types.
TYPES = {"p": "paper", "a": "author", "s": "subject", "c": "conference", "t": "term"}
ROLES = {"train": Role.TRAIN, "val": Role.VALIDATION, "test": Role.TEST}


class Settings(Strict):
    labelled: str = Field(description="The node type that has the labels.")


def read(settings: Settings, files: list[Path]) -> Graph:
    paths = {path.stem: path for path in files}
    pairs = {t: np.loadtxt(paths[f"p{i}"], int).T for i, t in TYPES.items() if f"p{i}" in paths}
    relations = {f"paper-{t}": Edges("paper", t, Events(*edges)) for t, edges in pairs.items()}
    features = {t: np.empty((edges[1].max() + 1, 0)) for t, edges in pairs.items()}
    features |= {
        t: sparse.load_npz(paths[f"{i}_feat"]) for i, t in TYPES.items() if f"{i}_feat" in paths
    }
    node_types = {t: build_nodes(features[t]) for t in TYPES.values() if t in features}

    labels = np.load(paths["labels"]).astype(int)
    splits = {}
    for size in (20, 40, 60):
        splits[f"per-class-{size}"] = roles = np.zeros((1, len(labels)), np.int8)
        for subset, role in ROLES.items():
            roles[0, np.load(paths[f"{subset}_{size}"])] = role
    node_types[settings.labelled] = build_nodes(
        features[settings.labelled], labels, range(labels.max() + 1), splits=splits
    )
    return build_heterogeneous(node_types, relations)
