"""A reader for the MATLAB files of Huang, Li and Hu 2017."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict as Settings


def read(settings: Settings, files: list[Path]) -> Graph:
    content = loadmat(files[0])
    sources, targets = content["Network"].nonzero()
    classes, labels = np.unique(content["Label"].ravel(), return_inverse=True)
    return build_graph(sources, targets, content["Attributes"], labels, classes.tolist())
