"""One seed of a configuration: its split and views from the artifacts, and its training."""

import logging
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import torch

from graphmill.engine.diagnostics import batch_statistics, growth
from graphmill.engine.inference import Evaluation
from graphmill.engine.loop import Epoch, Trainer
from graphmill.engine.memory import peak_memory
from graphmill.engine.method import Method, weights_of
from graphmill.graph.artifact import Arrays, Artifact
from graphmill.graph.record import Role
from graphmill.graph.runs import SeedRun
from graphmill.graph.view import read_view
from graphmill.job import prepared_name
from graphmill.models.network import Network
from graphmill.stopwatch import stopwatch
from graphmill.study.settings import Training
from graphmill.tasks.node import Task

PROGRESS_SECONDS = 15
CONVERGED_WITHIN = 0.005

log = logging.getLogger(__name__)


class Trial:
    """`inputs` and `settings` are those of a training job."""

    def __init__(
        self,
        inputs: Mapping[str, str],
        settings: Mapping[str, Any],
        seed: int,
        device: torch.device,
    ) -> None:
        self.seed, self.method = seed, Method(settings, device)
        self._training = Training(**settings["training"])
        split = Artifact(inputs["split"], "split")
        self._split = seed % len(split["roles"])
        task = import_module(f"graphmill.tasks.{settings['task']['name']}")
        balanced = self._training.class_weights == "balanced"
        self.task: Task = task.Task(split, self._split, settings["task"]["metric"], balanced)

        names = split.facts["views"][self._split]
        views = {name: read_view(inputs, name) for name in names}
        self._artifacts = {
            (view, need): Artifact(inputs[prepared_name(need, view)])
            for need, wanted in self.method.needs().items()
            for view in wanted.views(*names)
        }
        self._learning, self._evaluation = (
            (views[name], {n: a.arrays for (v, n), a in self._artifacts.items() if v == name})
            for name in names
        )
        self.inputs: int = self.method.features(*self._evaluation).matrix.shape[1]

    def network(self, weights: Arrays | None = None) -> Network:
        return self.method.network(self.inputs, self.task.target.outputs, weights)

    def inference(self, nodes: np.ndarray) -> Evaluation:
        return self.method.inference(*self._evaluation, nodes)

    def trainer(self) -> Trainer:
        torch.manual_seed(self.seed)
        return Trainer(
            self.network(),
            self.task,
            self.method.sampler(*self._learning, self.task.nodes(Role.TRAIN)),
            self.method.features(*self._learning),
            self.inference(self.task.nodes(Role.VALIDATION)),
            self._training,
            self.seed,
        )

    def rehearse(self) -> None:
        """Take a step and throw it away, so that compiling and importing count in no cost."""
        trainer = self.trainer()
        trainer.step(next(trainer.sampler.epoch(self.seed, 0)))
        self.inference(trainer.validation.nodes[:1])(trainer.network)

    def run(self) -> SeedRun:
        epochs: list[Epoch] = []
        seconds = [0.0]

        def record(epoch: Epoch) -> None:
            epochs.append(epoch)
            seconds.append(watch.seconds)
            if seconds[-1] // PROGRESS_SECONDS > seconds[-2] // PROGRESS_SECONDS:
                progress = (self.seed, len(epochs), epoch.train_loss, epoch.validation_score)
                log.info("seed %d, epoch %d: loss %.4f, validation %.4f", *progress)

        with peak_memory(self.method.device) as peak, stopwatch() as watch:
            trainer = self.trainer()
            kept = trainer.fit(record)
            cost = watch.cost()
        test = self._test_score(trainer.network) if kept else None
        kept = None if test is not None and np.isnan(test) else kept
        facts = {
            "seed": self.seed,
            "split": self._split,
            "status": "ok" if kept else "failed",
            "validation": epochs[kept - 1].validation_score if kept else None,
            "test": test if kept else None,
            "epochs": len(epochs),
            "kept_epoch": kept,
            "train_seconds": cost["seconds"],
            "converge_seconds": _converged(epochs, seconds[1:], kept) if kept else None,
            "cpu_seconds": cost["cpu_seconds"],
            "threads": cost["threads"],
            "peak_mb": peak.host_mb,
            "peak_gpu_mb": peak.gpu_mb,
            "device": self.method.device.type,
            "parameters": sum(p.numel() for p in trainer.network.parameters() if p.requires_grad),
            "preprocessing": [_account(artifact) for artifact in self._artifacts.values()],
            **batch_statistics(trainer.sampler, self.task, self.seed),
            "growth": growth(trainer.sampler) if self.seed == 0 else [],
        }
        curves = dict(zip(Epoch._fields, np.array(epochs).T, strict=True))
        return SeedRun(
            facts, curves | {"seconds": np.array(seconds[1:])}, weights_of(trainer.network)
        )

    def _test_score(self, network: Network) -> float | None:
        """The only place where test labels are read. None without any; NaN on an overflow."""
        if not len(nodes := self.task.nodes(Role.TEST)):
            return None
        output = self.inference(nodes)(network).output
        return self.task.score(output, nodes) if output.isfinite().all() else np.nan


def _converged(epochs: list[Epoch], seconds: list[float], kept: int) -> float:
    """When the validation score first came close to that of the kept epoch."""
    goal = epochs[kept - 1].validation_score - CONVERGED_WITHIN
    return next(
        t for epoch, t in zip(epochs, seconds, strict=True) if epoch.validation_score >= goal
    )


def _account(artifact: Artifact) -> dict[str, Any]:
    """What a piece of preprocessing was, what it found and what it cost."""
    return artifact.origin["settings"] | {"facts": artifact.facts, **artifact.cost}
