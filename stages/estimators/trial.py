"""One seed of a configuration: its split and views from the artifacts, and what it records."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch

from graphmill.graph.record import Role
from graphmill.ops import backend
from graphmill.settings.training import Training
from graphmill.settings.transform import Transform
from graphmill.storage.artifact import Arrays, Artifact, Metadata
from graphmill.storage.runs import SeedMetadata, SeedRun
from graphmill.storage.validation import require_fit
from graphmill.storage.views import read_view
from graphmill.tasks.base import BaseTask, Outputs, TaskInput
from graphmill.training.checkpoint import Checkpoint
from graphmill.training.devices import hardware
from graphmill.training.distributed import SINGLE_PROCESS, ProcessGroup
from graphmill.training.memory import Peak
from graphmill.training.trainer import Epoch

CONVERGED_WITHIN = 0.005


class Trial(ABC):
    """`inputs` and `settings` are those of a training job. `views` names its split's two."""

    def __init__(
        self,
        inputs: Mapping[str, str],
        settings: Mapping[str, Any],
        seed: int,
        device: torch.device,
    ) -> None:
        self.inputs, self.settings, self.seed, self.device = inputs, settings, seed, device
        self.training, split = Training(**settings["training"]), Artifact(inputs["split"], "split")
        backend.accelerations = frozenset(self.training.accelerate)
        self._split = seed % len(split.metadata["views"])
        self.views: list[str] = split.metadata["views"][self._split]
        self.view = cache(lambda name: read_view(inputs, name))
        self._artifact = cache(self._preprocessing)

        module = import_module(f"graphmill.tasks.{settings['task']['name']}")
        self.task_settings = module.Settings(**settings["task"]["settings"])
        judged = (split, self._split, settings["task"]["metric"], self.task_settings)
        seen = (self.view(self.views[0]), self.transformed(self.views[0]))
        self.task: BaseTask = module.Task(TaskInput(*judged, self.training, *seen))

    def _preprocessing(self, name: str) -> Artifact:
        artifact = Artifact(self.inputs[name])
        with artifact.checking():
            require_fit(artifact.arrays, self.view(self.views[0]).edges.rows)
        return artifact

    def transforms(self) -> dict[str, Transform]:
        return {}

    def transformed(self, view: str) -> dict[str, Arrays]:
        """The preprocessing that serves a view."""
        training = self.views[0]
        return {
            name: self._artifact(
                transform.input_name(training if transform.carried else view)
            ).arrays
            for name, transform in self.transforms().items()
            if view == training or transform.evaluation or transform.carried
        }

    def warm_up(self) -> None:  # noqa: B027
        """Do a little of the work and throw it away, so that compiling counts in no cost."""

    @abstractmethod
    def run(
        self, checkpoint: Checkpoint | None = None, process_group: ProcessGroup = SINGLE_PROCESS
    ) -> SeedRun: ...

    def assist(self, checkpoint: Checkpoint | None, process_group: ProcessGroup) -> None:  # noqa: B027
        """The share of `run` that falls to a worker other than the first."""

    @abstractmethod
    def outputs(
        self, weights: Arrays, view: str, nodes: np.ndarray
    ) -> tuple[Outputs, torch.Tensor]:
        """What a finished run gives for those nodes of a view, and its last hidden layer."""

    def record(
        self, epochs: list[Epoch], seconds: list[float], kept: int | None, weights: Arrays
    ) -> SeedRun:
        """The run, with its scores but no costs yet. A `kept` of None means that it diverged."""
        scores, breakdown = self._tested(weights) if kept else (None, {})
        kept = None if scores is None else kept
        metadata = {
            "seed": self.seed,
            "split": self._split,
            "status": "ok" if kept else "failed",
            "validation": epochs[kept - 1].validation_score if kept else None,
            "test": (scores or {}).pop(self.task.input.metric, None),
            "further": scores or {},
            "breakdown": breakdown,
            "epochs": len(epochs),
            "kept_epoch": kept,
            "converge_seconds": _converged(epochs, seconds, kept) if kept else None,
            "device": self.device.type,
            "hardware": hardware(self.device),
            "search": self.settings.get("searched"),
            "preprocessing": [
                _account(self._artifact(transform.input_name(view)))
                for transform in self.transforms().values()
                for view in dict.fromkeys(transform.views(*self.views))
            ],
        }
        curves = dict(zip(Epoch._fields, np.array(epochs).T, strict=True))
        curves["seconds"] = np.array(seconds)
        return SeedRun(SeedMetadata.model_validate(metadata), curves, weights)

    def _tested(self, weights: Arrays) -> tuple[dict[str, float] | None, Metadata]:
        """The scores and their breakdown. Empty without a test set, and None on an overflow."""
        if not self.task.metadata["sizes"][2]:
            return {}, {}
        tested = self.task.nodes(Role.TEST)
        outputs, _ = self.outputs(weights, self.views[1], tested)
        if not outputs.vectors.isfinite().all():
            return None, {}
        validation = outputs
        if not np.array_equal(validated := self.task.nodes(Role.VALIDATION), tested):
            validation, _ = self.outputs(weights, self.views[1], validated)
        task = self.task.calibrated(validation)
        degrees = np.diff(self.view(self.views[1]).edges.indptr)
        return task.test(outputs), task.breakdown(outputs, degrees)


def costs(watched: Metadata, peak: Peak) -> Metadata:
    times = {"train_seconds": watched["seconds"], "cpu_seconds": watched["cpu_seconds"]}
    return times | {
        "threads": watched["threads"],
        "peak_mb": peak.host_mb,
        "peak_gpu_mb": peak.gpu_mb,
    }


def _converged(epochs: list[Epoch], seconds: list[float], kept: int) -> float:
    """When the validation score first came close to that of the kept epoch."""
    goal = epochs[kept - 1].validation_score - CONVERGED_WITHIN
    return next(
        t for epoch, t in zip(epochs, seconds, strict=True) if epoch.validation_score >= goal
    )


def _account(artifact: Artifact) -> dict[str, Any]:
    """What a piece of preprocessing was, what it found and what it cost."""
    return artifact.provenance["settings"] | {"metadata": artifact.metadata, **artifact.cost}
