"""Label propagation: the training labels spread along the edges (Zhou et al. 2004).

    F ← α D^-½ A D^-½ F + (1 − α) Y

Each row of F is then divided by what has reached it from all labels together.
"""

import numpy as np
from pydantic import Field, PositiveInt

from graphmill.errors import GraphmillError
from graphmill.estimators.baselines.given import Given, Solution, scaled_rows
from graphmill.settings.model import MethodSettings, Rate


class Settings(MethodSettings):
    alpha: Rate = Field(default=0.9, description="α, the share that comes from the neighbours.")
    iterations: PositiveInt = Field(default=50, description="How often the labels spread.")

    tasks = ("node", "embed")


def solve(settings: Settings, given: Given) -> Solution:
    if not (known := given.task.known_labels()):
        raise GraphmillError("label_propagation needs labels on some of the nodes.")
    (nodes, encoded), edges = known, given.view.edges
    y = np.zeros((edges.rows, encoded.shape[1] + 1))
    y[nodes] = np.column_stack([encoded, np.ones(len(nodes))])
    right = np.where(edges.degrees > 0, edges.degrees, 1)[:, None] ** -0.5
    f, left = y, scaled_rows(edges.to_scipy(), 0.5)
    for _ in range(settings.iterations):
        f = settings.alpha * (left @ (right * f)) + (1 - settings.alpha) * y
    unreached = np.tile(encoded.mean(axis=0), (edges.rows, 1))
    return np.divide(f[:, :-1], f[:, -1:], out=unreached, where=f[:, -1:] > 0).astype(np.float32)
