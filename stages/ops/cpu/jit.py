"""How kernels are compiled, cached and shared among threads."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# numba notices edits only in a kernel's own file. Kernels may call compiled code from these files
# too, so their digest goes into the name under which a kernel is cached.
SHARED_FILES = ("jit.py", "panels.py", "paths.py", "random.py", "ranking.py", "vector.py")
_SHARED = hashlib.sha256(b"".join(Path(__file__).with_name(f).read_bytes() for f in SHARED_FILES))

# Writing a row of the result costs about as much as this many entries.
ROW_COST = 4


def _cached(function: Function, **options: Any) -> Function:
    function.__qualname__ += (
        f"_{_SHARED.hexdigest()[:8]}{'_checked' * bool(numba.config.BOUNDSCHECK)}"
    )
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # If neither the installation nor the home can be written to, each process compiles for itself.
    with suppress(RuntimeError, AttributeError):  # the latter under NUMBA_DISABLE_JIT
        compiled.enable_caching()
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that runs on one thread."""
    return _cached(function)


def reordering_kernel(function: Function) -> Function:
    """Compile a function that may add in any order, so that dot products are vectorised."""
    return _cached(function, fastmath={"reassoc", "contract"})


def parallel_kernel(function: Function) -> Function:
    """Compile a function whose `prange` loops run on all of the job's threads.

    Under NUMBA_BOUNDSCHECK they run on one, because a parallel loop would lose the error.
    """
    return _cached(function, parallel=not numba.config.BOUNDSCHECK)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of a kernel that allocates nothing.

    It counts no references: threads would fight over the counts of the arrays that they share.
    """
    return numba.njit(error_model="numpy", forceinline=True, _nrt=False)(function)


@kernel
def load_compiler() -> None:
    """Do nothing. The first call of any kernel makes numba load the rest of itself."""


@inlined
def _first_row(indptr: np.ndarray, part: int, parts: int) -> int:
    low = 0
    high = len(indptr) - 1
    work = (indptr[high] - indptr[0] + ROW_COST * high) * part // parts
    while low < high:
        middle = (low + high) // 2
        if indptr[middle] - indptr[0] + ROW_COST * middle < work:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def share(indptr: np.ndarray, part: int, parts: int) -> tuple[int, int]:
    """The rows of one of `parts` threads, with equal work for each however skewed the degrees."""
    return _first_row(indptr, np.int64(part), parts), _first_row(indptr, np.int64(part) + 1, parts)
