"""The circular skip-link graphs of Murphy et al. 2019: a pickled list of sparse matrices."""

from pathlib import Path

import numpy as np

from ...graph.collection import side_by_side
from ...graph.record import Graph
from ...settings.strict import Strict
from ..pickles import load_pickle

# The list holds this many renumbered copies of each graph in a row.
COPIES = 15


class Settings(Strict):
    pass


def read(settings: Settings, files: list[Path]) -> Graph:
    with files[0].open("rb") as file:
        matrices = load_pickle(file)
    pairs = [np.column_stack(matrix.coords) for matrix in matrices]
    features = [np.ones((matrix.shape[0], 1)) for matrix in matrices]
    return side_by_side(pairs, features, np.arange(len(matrices)) // COPIES)
