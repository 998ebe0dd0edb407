"""scikit-learn's 8 × 8 digits, as a k-nearest-neighbour graph in pixel space."""

from pathlib import Path

import numpy as np
from pydantic import Field
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from ...graph.build import build_graph
from ...graph.record import Graph
from ...settings.strict import Strict


class Settings(Strict):
    neighbours: int = Field(default=10, ge=1, le=1796, description="Nearest neighbours per image.")


def read(settings: Settings, files: list[Path]) -> Graph:
    pixels, labels = load_digits(return_X_y=True)
    # Integer distances often tie. A stable sort breaks ties the same way on every machine.
    distances = cdist(pixels, pixels, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : settings.neighbours]
    images = np.repeat(np.arange(len(pixels)), settings.neighbours)
    return build_graph(nearest.ravel(), images, pixels / 16, labels, range(10))
