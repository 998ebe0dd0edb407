"""The task `node`: predict each node's class, labels or value."""

import numpy as np
import torch
from torch import Tensor

from graphmill.errors import GraphmillError
from graphmill.graph.artifact import Artifact
from graphmill.graph.record import Role
from graphmill.tasks.targets import Classes, LabelSets, Target, Values


class Task:
    """One split of a problem. An `output` has a row for each of the nodes that it is for."""

    def __init__(self, split: Artifact, number: int, metric: str, balanced: bool) -> None:
        self.roles, self._targets, facts = split["roles"][number], split["targets"], split.facts
        known = self._targets[self.nodes(Role.TRAIN)]
        self.target: Target
        if facts["classes"] is None:
            self.target = Values(float(known.mean()), float(known.std()) or 1.0, facts["logarithm"])
        elif known.ndim == 2:
            self.target = LabelSets(facts["classes"], separator=facts["separator"])
        else:
            self.target = Classes(facts["classes"])
        if balanced:
            self.target = self.target.balanced(known)
        if metric not in self.target.metrics:
            raise GraphmillError(
                f"The metric {metric} does not suit labels that are {self.target.kind}. "
                f"Choose from: {', '.join(self.target.metrics)}."
            )
        self._metric = self.target.metrics[metric]

    def nodes(self, role: Role) -> np.ndarray:
        return np.flatnonzero(self.roles == role).astype(np.int32)

    def loss(self, output: Tensor, nodes: np.ndarray) -> Tensor:
        return self.target.loss(output, torch.from_numpy(self._targets[nodes]).to(output.device))

    def entropy(self, nodes: np.ndarray) -> float | None:
        """Of the classes of these nodes, in bits."""
        if not isinstance(self.target, Classes):
            return None
        shares = np.unique(self._targets[nodes], return_counts=True)[1] / len(nodes)
        return float(shares @ np.log2(1 / shares))

    def score(self, output: Tensor, nodes: np.ndarray) -> float:
        return self._metric(self.target.decode(output), self._targets[nodes])

    def calibrated(self, output: Tensor) -> Target:
        """The target with probabilities that hold on the validation nodes, from all outputs."""
        nodes = self.nodes(Role.VALIDATION)
        return self.target.calibrated(output[torch.from_numpy(nodes)], self._targets[nodes])
