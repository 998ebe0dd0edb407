"""Checkpoints, from which a killed job resumes its training bit for bit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..errors import GraphmillError
from ..logs import get_logger
from ..ops.stopwatch import Stopwatch
from ..storage.artifact import Artifact, Metadata, write_artifact
from .trainer import Epoch, Trainer

PROGRESS_SECONDS = 15

log = get_logger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """A file of training state. A file with another `provenance` is ignored and overwritten."""

    path: Path
    provenance: Metadata
    device: torch.device

    def save(self, state: Mapping[str, Tensor], progress: Metadata) -> None:
        tensors = {**state, "random/cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            tensors["random/cuda"] = torch.cuda.get_rng_state(self.device)
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        write_artifact(self.path, "checkpoint", arrays, progress, self.provenance)

    def restore(self, state: Mapping[str, Tensor]) -> Metadata | None:
        """Load the `state` tensors and torch's generators. Returns the progress, or None."""
        try:
            artifact = Artifact(self.path, "checkpoint")
        except GraphmillError:
            return None
        if artifact.provenance != self.provenance:
            return None
        for name, tensor in state.items():
            tensor.copy_(torch.from_numpy(artifact[name]))
        torch.set_rng_state(torch.from_numpy(artifact["random/cpu"]))
        if self.device.type == "cuda":
            torch.cuda.set_rng_state(torch.from_numpy(artifact["random/cuda"]), self.device)
        return artifact.metadata


class ResumableTraining:
    """Runs a trainer, logs its progress and writes its checkpoints.

    `seconds` holds the elapsed time after each epoch, without work that an interruption discarded.
    """

    def __init__(self, trainer: Trainer, watch: Stopwatch, checkpoint: Checkpoint | None) -> None:
        self._trainer = trainer
        self._watch = watch
        self._checkpoint = checkpoint
        progress = (checkpoint and checkpoint.restore(trainer.state())) or {}
        self.epochs = [Epoch(*epoch) for epoch in progress.get("epochs", [])]
        self.seconds: list[float] = progress.get("seconds", [])
        self._earlier_cost = progress.get("cost", {"seconds": 0.0, "cpu_seconds": 0.0})
        self._saved_at = self._logged_at = self._earlier_cost["seconds"]
        trainer.loader.cpu_seconds = progress.get("sampling", 0.0)
        if progress and trainer.process_group.is_main:
            log.info("seed %d goes on after epoch %d", trainer.loader.seed, len(self.epochs))

    def fit(self) -> int | None:
        """Train to the end. Returns the selected epoch, or None if training diverged."""
        return self._trainer.fit(self._record, tuple(self.epochs))

    def cost(self) -> Metadata:
        """Return the stopwatch's cost, plus that of the work before the checkpoint."""
        now = self._watch.cost()
        return now | {key: now[key] + self._earlier_cost[key] for key in ("seconds", "cpu_seconds")}

    def _record(self, epoch: Epoch) -> None:
        trainer = self._trainer
        now = self._earlier_cost["seconds"] + self._watch.seconds
        self.epochs.append(epoch)
        self.seconds.append(now)
        if not trainer.process_group.is_main:
            return
        if now - self._logged_at >= PROGRESS_SECONDS:
            values = trainer.loader.seed, len(self.epochs), epoch.train_loss, epoch.validation_score
            log.info("seed %d, epoch %d: loss %.4f, validation %.4f", *values)
            self._logged_at = now
        is_due = now - self._saved_at >= trainer.training.checkpoint_seconds
        if is_due and self._checkpoint and not epoch.diverged:
            epochs = [list(map(float, epoch)) for epoch in self.epochs]
            times = {"seconds": self.seconds, "sampling": trainer.loader.cpu_seconds}
            self._checkpoint.save(trainer.state(), times | {"epochs": epochs, "cost": self.cost()})
            self._saved_at = now
