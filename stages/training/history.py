"""The course of one training: its epochs and their times, which outlive an interruption."""

import logging

from graphmill.ops.stopwatch import Stopwatch
from graphmill.storage.artifact import Metadata
from graphmill.training.checkpoint import Checkpoint
from graphmill.training.trainer import Epoch, Trainer

PROGRESS_SECONDS = 15

log = logging.getLogger(__name__)


class History:
    """`seconds` has the time at the end of each epoch. Work that was lost counts in no time."""

    def __init__(self, trainer: Trainer, watch: Stopwatch, checkpoint: Checkpoint | None) -> None:
        self._trainer, self._watch, self._checkpoint = trainer, watch, checkpoint
        stored = (checkpoint and checkpoint.restore(trainer.state())) or {}
        self.epochs = [Epoch(*epoch) for epoch in stored.get("epochs", [])]
        self.seconds: list[float] = stored.get("seconds", [])
        self._before = stored.get("cost", {"seconds": 0.0, "cpu_seconds": 0.0})
        self._saved = self._shown = self._before["seconds"]
        trainer.loader.cpu_seconds = stored.get("sampling", 0.0)
        if stored and trainer.process_group.is_main:
            log.info("seed %d goes on after epoch %d", trainer.loader.seed, len(self.epochs))

    def fit(self) -> int | None:
        return self._trainer.fit(self._note, tuple(self.epochs))

    def cost(self) -> Metadata:
        now = self._watch.cost()
        return now | {key: now[key] + self._before[key] for key in ("seconds", "cpu_seconds")}

    def _note(self, epoch: Epoch) -> None:
        trainer, now = self._trainer, self._before["seconds"] + self._watch.seconds
        self.epochs.append(epoch)
        self.seconds.append(now)
        if not trainer.process_group.is_main:
            return
        if now - self._shown >= PROGRESS_SECONDS:
            progress = (len(self.epochs), epoch.train_loss, epoch.validation_score)
            log.info(
                "seed %d, epoch %d: loss %.4f, validation %.4f", trainer.loader.seed, *progress
            )
            self._shown = now
        due = now - self._saved >= trainer.training.checkpoint_seconds
        if due and self._checkpoint and not epoch.diverged:
            epochs = [list(map(float, epoch)) for epoch in self.epochs]
            times = {"seconds": self.seconds, "sampling": trainer.loader.cpu_seconds}
            self._checkpoint.save(trainer.state(), times | {"epochs": epochs, "cost": self.cost()})
            self._saved = now
