"""Memory maps that hold no file descriptor. Python's `mmap` keeps one open for each map."""

import ctypes
import mmap
import os
import sys
import weakref
from pathlib import Path

import numpy as np

# Without it, Linux refuses a private map that is larger than the memory.
MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0
MAP_FAILED = ctypes.c_void_p(-1).value

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def map_file(path: Path) -> np.ndarray:
    """The file's bytes, copied on write. They are unmapped when the last view of them is gone."""
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    flags = mmap.MAP_PRIVATE | MAP_NORESERVE
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        address = _libc.mmap(None, size, protection, flags, file.fileno(), 0)
    if address == MAP_FAILED:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), str(path))
    memory = _Memory(address, size)
    # Not at exit, when other threads may still be reading.
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False
    return np.asarray(memory)


def expect_random_reads(array: np.ndarray) -> None:
    """Turn off reading ahead for an array within a mapped file."""
    before = array.ctypes.data % mmap.PAGESIZE
    _libc.madvise(array.ctypes.data - before, before + array.nbytes, mmap.MADV_RANDOM)


class _Memory:
    """The owner of a map, which numpy keeps alive as the base of its arrays."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1"}
