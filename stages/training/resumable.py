"""Training that resumes from a checkpoint, with its earlier epochs and timings."""

import logging

from ..ops.stopwatch import Stopwatch
from ..storage.artifact import Metadata
from .checkpoint import Checkpoint
from .trainer import Epoch, Trainer

PROGRESS_SECONDS = 15

log = logging.getLogger(__name__)


class ResumableTraining:
    """Runs a trainer, logs its progress and writes its checkpoints.

    `seconds` holds the elapsed time after each epoch, without work that an interruption discarded.
    """

    def __init__(self, trainer: Trainer, watch: Stopwatch, checkpoint: Checkpoint | None) -> None:
        self._trainer = trainer
        self._watch = watch
        self._checkpoint = checkpoint
        stored = (checkpoint and checkpoint.restore(trainer.state())) or {}
        self.epochs = [Epoch(*epoch) for epoch in stored.get("epochs", [])]
        self.seconds: list[float] = stored.get("seconds", [])
        self._earlier_cost = stored.get("cost", {"seconds": 0.0, "cpu_seconds": 0.0})
        self._saved_at = self._logged_at = self._earlier_cost["seconds"]
        trainer.loader.cpu_seconds = stored.get("sampling", 0.0)
        if stored and trainer.process_group.is_main:
            log.info("seed %d goes on after epoch %d", trainer.loader.seed, len(self.epochs))

    def fit(self) -> int | None:
        """Train to the end. Returns the kept epoch, or None if training diverged."""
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
        due = now - self._saved_at >= trainer.training.checkpoint_seconds
        if due and self._checkpoint and not epoch.diverged:
            epochs = [list(map(float, epoch)) for epoch in self.epochs]
            times = {"seconds": self.seconds, "sampling": trainer.loader.cpu_seconds}
            self._checkpoint.save(trainer.state(), times | {"epochs": epochs, "cost": self.cost()})
            self._saved_at = now
