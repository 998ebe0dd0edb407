"""One answer for every example: the shares of the training classes, or the mean training value.

It reads no feature and no edge, so a model that does not beat it has learned nothing.
"""

from typing import cast

import torch
from torch import Tensor, nn

from graphmill.estimators.baselines.given import Given, Solution
from graphmill.nn.readout import Readout
from graphmill.settings.model import MethodSettings
from graphmill.tasks.base import Outputs
from graphmill.tasks.targets.base import Supervised


class Settings(MethodSettings):
    tasks = ("node", "edge", "graph", "link")
    trivial = True


class FirstEnd(nn.Module):
    """A decoder that gives a pair the output of its first node."""

    def forward(self, u: Tensor, v: Tensor) -> Tensor:
        return u


def solve(settings: Settings, given: Given) -> Solution:
    task = given.task
    prior = cast(Supervised, task.target).prior(task.training_labels)
    vectors = torch.from_numpy(prior).float().expand(given.view.edges.rows, -1)
    if task.graph_index is not None:
        # The maximum of equal rows is exact. A mean's rounding would rank graphs by their size.
        return Outputs(vectors, Readout("max", 0, 0))
    return Outputs(vectors, FirstEnd() if task.pairing else None)
