"""The steps of an epoch, made by a producer thread while the consumer trains (Ying et al. 2018)."""

import os
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, islice
from typing import NamedTuple

import numba
import numpy as np
from torch import Tensor

from graphmill.ops.cpu.random import key_of
from graphmill.ops.features import Features
from graphmill.ops.sparse import Rows
from graphmill.sampling.base import BaseSampler, Batch
from graphmill.settings.sampler import LearnedSettings
from graphmill.settings.training import Training
from graphmill.tasks.base import BaseTask, LabelBatch
from graphmill.training.distributed import SINGLE_PROCESS, ProcessGroup

# The most steps that are made, or being made, beyond the one in training.
AHEAD = 2


class Step(NamedTuple):
    batch: Batch
    x: Rows
    label_batch: LabelBatch

    @property
    def megabytes(self) -> float:
        """Of the blocks' own arrays and the gathered features."""
        blocks = dict.fromkeys(self.batch.blocks)
        holders = [*blocks, *(block.csr for block in blocks)]
        arrays = [a for h in holders for a in vars(h).values() if isinstance(a, np.ndarray)]
        # A sparse entry has an index beside its value.
        inputs = self.x.nbytes if isinstance(self.x, Tensor) else 2 * self.x.values.nbytes
        return (inputs + sum(array.nbytes for array in arrays)) / 1e6


class Loader:
    """`cpu_seconds` is what making the steps has taken so far, on the thread that made them."""

    def __init__(
        self,
        sampler: BaseSampler,
        task: BaseTask,
        features: Features,
        training: Training,
        seed: int,
    ) -> None:
        self.sampler, self.task, self.cpu_seconds, self.ahead = sampler, task, 0.0, 0
        self._features, self._training, self.seed = features, training, seed
        self._last: Step | None = None

    def groups(self, epoch: int) -> list[tuple[np.ndarray, np.uint64]]:
        """Each step's nodes and key. Further passes follow the first until `steps` are there."""
        prefixes = ((self.seed, epoch, *[0, number][: 2 * bool(number)]) for number in count())
        passes = (
            [(nodes, key_of(*p, n)) for n, nodes in enumerate(self.sampler.groups(key_of(*p)))]
            for p in prefixes
        )
        if self._training.steps is None:
            return next(passes)
        return list(islice((group for own in passes for group in own), self._training.steps))

    def make(self, nodes: np.ndarray, key: np.uint64, epoch: int) -> Step | None:
        """None where the group has nothing to learn from."""
        started, sampler, own_key = time.thread_time(), self.sampler, key_of(key, 0, 0)
        if sampler.closed:
            batch = sampler.batch(nodes, key)
            label_batch = self.task.label_batch(batch.targets, True, own_key, epoch)
        elif (label_batch := self.task.label_batch(nodes, False, own_key, epoch)).size:
            batch = sampler.batch(label_batch.nodes, key)
        if label_batch.size:
            # Full-batch training repeats its batch.
            if self._last and self._last.batch is batch and not self._features.redrawn:
                x = self._last.x
            else:
                x = self._features.rows(batch.inputs, own_key ^ np.uint64(1))
            self._last = Step(batch, x, label_batch)
        self.cpu_seconds += time.thread_time() - started
        return self._last if label_batch.size else None

    @contextmanager
    def epoch(
        self, number: int, process_group: ProcessGroup = SINGLE_PROCESS
    ) -> Iterator[Iterator[Step]]:
        """An error in the producer is raised at its step. The thread ends with the block."""
        groups = self.groups(number)[process_group.rank :: process_group.size]
        if not (self._training.prefetch and groups[1:] and self._can_overlap()):
            yield filter(None, (self.make(*group, number) for group in groups))
            return
        self.ahead = AHEAD
        # One kernel thread, because the consumer's kernels already have all of the job's.
        with ThreadPoolExecutor(1, initializer=numba.set_num_threads, initargs=(1,)) as producer:
            orders = (producer.submit(self.make, *group, number) for group in groups)

            def collected() -> Iterator[Step | None]:
                queue = deque(islice(orders, AHEAD))
                while queue:
                    queue.extend(islice(orders, 1))
                    yield queue.popleft().result()

            yield filter(None, collected())

    def _can_overlap(self) -> bool:
        """A learned sampler needs each step's feedback, and numba's workqueue serves one thread.

        Where the consumer's threads fill the machine, all would wait for the one that is displaced.
        """
        threads = numba.get_num_threads()  # which also settles the layer
        crowded = self._features.device.type == "cpu" and 1 < threads >= (os.cpu_count() or 1)
        learns = isinstance(self.sampler.settings, LearnedSettings)
        return not (learns or crowded) and numba.threading_layer() != "workqueue"
