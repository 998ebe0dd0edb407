"""A reader for the circular skip-link graphs of Murphy et al. 2019, as pickled matrices."""

from pathlib import Path

import numpy as np

from ...graph.build import disjoint_union
from ...graph.record import Graph
from ...settings.strict import Strict as Settings
from ..pickles import load_pickle

# The list holds this many consecutive, permuted copies of each graph.
N_COPIES = 15


def read(settings: Settings, files: list[Path]) -> Graph:
    matrices = load_pickle(files[0].read_bytes())
    pairs = [np.column_stack(matrix.coords) for matrix in matrices]
    features = [np.ones((matrix.shape[0], 1)) for matrix in matrices]
    return disjoint_union(pairs, features, np.arange(len(matrices)) // N_COPIES)
