"""Wall and CPU time, excluding the time that numba spends compiling or loading kernels."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numba
from numba.core import event


class Stopwatch:
    """Measures the time since its creation, minus the time that `compile_timer` records."""

    def __init__(self, compile_timer: event.TimingListener) -> None:
        self._compile_timer = compile_timer
        self._wall = time.perf_counter()
        self._cpu = time.process_time()

    @property
    def _compile_seconds(self) -> float:
        return self._compile_timer.duration if self._compile_timer.done else 0.0

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._wall - self._compile_seconds

    def cost(self) -> dict[str, float]:
        """Return the wall time, CPU time and thread count, under the keys that artifacts store."""
        cpu = max(time.process_time() - self._cpu - self._compile_seconds, 0.0)
        return {"seconds": self.seconds, "cpu_seconds": cpu, "threads": numba.get_num_threads()}


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compile_timer:
        yield Stopwatch(compile_timer)
