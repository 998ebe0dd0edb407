"""Low-level file access for artifacts: memory maps, private copies, and guards around HDF5."""

import ctypes
import io
import mmap
import os
import shutil
import struct
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..io.limits import memory_limit

ALIGNMENT = 64
# Without this flag, Linux refuses a private map that is larger than the memory.
MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0
MAP_FAILED = ctypes.c_void_p(-1).value
HEAP_SIGNATURE = b"GCOL\x01"
# An object in a heap starts with its index and its size. The heap's own header has the same shape.
HEAP_HEADER = struct.Struct("<H6xQ")

# Python's `mmap` would keep a file descriptor open for each map.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def map_file(file: BinaryIO) -> np.ndarray:
    """Map a file as a uint8 array, which is unmapped when its last view is gone.

    The map is copy-on-write rather than read-only: torch does not accept read-only arrays, and
    numba would compile each kernel again for them. It still shows later writes to the file.
    """
    size = os.fstat(file.fileno()).st_size
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    address = _libc.mmap(None, size, protection, mmap.MAP_PRIVATE | MAP_NORESERVE, file.fileno(), 0)
    if address == MAP_FAILED:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), file.name)
    memory = _MappedMemory(address, size)
    # Do not unmap at exit, when other threads may still be reading.
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False
    return np.asarray(memory)


def copy_file(file: io.BufferedReader) -> np.ndarray:
    """Copy a file into an aligned uint8 array, which later changes to the file cannot affect.

    A file above a quarter of the memory is copied to an unnamed temporary file, which is mapped.
    """
    size = os.fstat(file.fileno()).st_size
    file.seek(0)
    if size > memory_limit() // 4:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            return map_file(copy)
    padded = np.empty(size + ALIGNMENT, np.uint8)
    aligned = padded[-padded.ctypes.data % ALIGNMENT :][:size]
    return aligned[: file.readinto(aligned.data)]


def disable_read_ahead(array: np.ndarray) -> None:
    """Tell the kernel that a memory-mapped array will be read in random order."""
    offset = array.ctypes.data % mmap.PAGESIZE
    _libc.madvise(array.ctypes.data - offset, offset + array.nbytes, mmap.MADV_RANDOM)


class _MappedMemory:
    """The owner of a memory map, which numpy keeps alive as the base of its arrays."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1"}


class HeapCheckingFile(io.BufferedReader):
    """A file that checks each global heap before the HDF5 library parses it.

    The heaps hold the string attributes. HDF5 loops forever on one that is partly zeroed.
    """

    def __init__(self, path: str | Path) -> None:
        super().__init__(io.FileIO(path))

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        n_bytes = super().readinto(buffer)
        if bytes(memoryview(buffer)[: len(HEAP_SIGNATURE)]) == HEAP_SIGNATURE:
            self._check_heap(start)
            self.seek(start + n_bytes)
        return n_bytes

    def _check_heap(self, start: int) -> None:
        end = start + self._read_header(start)[1]
        position = start + HEAP_HEADER.size
        while position + HEAP_HEADER.size <= end:
            index, size = self._read_header(position)
            # Object 0 is the free space, whose size includes its header. The others are padded.
            length = HEAP_HEADER.size + -(-size // 8) * 8 if index else size
            if not HEAP_HEADER.size <= length <= end - position:
                raise ValueError("its attributes are unreadable")
            position += length

    def _read_header(self, position: int) -> tuple[int, ...]:
        self.seek(position)
        return HEAP_HEADER.unpack(self.read(HEAP_HEADER.size).ljust(HEAP_HEADER.size, b"\0"))


class DeferringFile(io.FileIO):
    """A file that defers write errors until it is closed, because they crash the HDF5 library."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        content = memoryview(data).cast("B")
        unwritten = content
        try:
            while unwritten and not self.error:
                unwritten = unwritten[super().write(unwritten) :]
        except OSError as error:
            self.error = error
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0

    def __exit__(self, *exception: Any) -> None:
        self.close()
        if self.error:
            raise self.error
