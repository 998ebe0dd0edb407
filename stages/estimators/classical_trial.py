"""A trial of a method without a network. It stores no weights, and is solved again when needed."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch

from graphmill.estimators.baselines.given import Given, Solution
from graphmill.estimators.trial import Trial, costs
from graphmill.graph.affinity import Affinity
from graphmill.graph.record import Role
from graphmill.ops.stopwatch import stopwatch
from graphmill.storage.artifact import Arrays
from graphmill.storage.runs import SeedRun
from graphmill.tasks.base import Outputs, picked
from graphmill.training.checkpoint import Checkpoint
from graphmill.training.distributed import SINGLE_PROCESS, ProcessGroup
from graphmill.training.memory import peak_memory
from graphmill.training.trainer import Epoch


class ClassicalTrial(Trial):
    def __init__(
        self,
        inputs: Mapping[str, str],
        settings: Mapping[str, Any],
        seed: int,
        device: torch.device,
    ) -> None:
        super().__init__(inputs, settings, seed, torch.device("cpu"))
        module = import_module(f"graphmill.estimators.baselines.{settings['model']['name']}")
        own = module.Settings(**settings["model"]["settings"])
        self._solution = cache(lambda v: module.solve(own, Given(self.view(v), self.task, seed)))

    def outputs(
        self, weights: Arrays, view: str, nodes: np.ndarray
    ) -> tuple[Outputs, torch.Tensor]:
        solution: Solution = self._solution(view)
        if isinstance(solution, Affinity):
            return Outputs(none := torch.empty(len(nodes), 0), affinity=solution), none
        if isinstance(solution, Outputs):
            vectors = picked(solution.vectors, nodes)
            return Outputs(vectors, solution.decoder), vectors
        return Outputs(vectors := torch.from_numpy(solution[nodes])), vectors

    def run(
        self, checkpoint: Checkpoint | None = None, process_group: ProcessGroup = SINGLE_PROCESS
    ) -> SeedRun:
        with peak_memory(self.device) as peak, stopwatch() as watch:
            outputs, _ = self.outputs({}, self.views[1], self.task.nodes(Role.VALIDATION))
            epoch = Epoch(0.0, *self.task.validate(outputs))
            watched = watch.cost()
        run = self.record([epoch], [watched["seconds"]], 1, {})
        return run.with_metadata(**costs(watched, peak))
