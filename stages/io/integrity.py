"""Checks on input files: their sizes and digests, and the safety of compressed files."""

import hashlib
import zlib
from pathlib import Path, PureWindowsPath
from typing import IO
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from ..errors import GraphmillError
from .limits import memory_limit, require_memory

ARCHIVES = (".zip", ".npz")
REMEDY = "The file was not decompressed."
MAX_DEPTH = 2  # A zip file and the zip files directly inside it are checked.


def part_files(path: str | Path) -> list[Path]:
    """List a file, a pattern's matches, or a folder's files but hidden ones and _SUCCESS."""
    path = Path(path)
    if not path.exists():
        return sorted(path.parent.glob(path.name)) or [path]
    if not path.is_dir():
        return [path]
    return [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file()
        if not any(name.startswith((".", "_")) for name in file.relative_to(path).parts)
    ]


def size_of(path: str | Path) -> int:
    return sum(file.stat().st_size for file in part_files(path))


def sha256_of(path: str | Path) -> str:
    """Hash a file, or a table's parts with their paths, which may hold partitions."""
    if (files := part_files(path)) != [Path(path)]:
        root = path if Path(path).is_dir() else Path(path).parent
        parts = [(file.relative_to(root).as_posix(), sha256_of(file)) for file in files]
        return hashlib.sha256(repr(parts).encode()).hexdigest()
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_archive(path: str | Path) -> None:
    """Refuse a zip file with a path outside its folder, or too large to unpack in memory."""
    if str(path).lower().endswith(ARCHIVES):
        try:
            _check_members(Path(path), str(path), MAX_DEPTH)
        except BadZipFile as error:
            raise GraphmillError(f"{path} cannot be read as a zip file ({error}).") from error


def is_broken_archive(path: str | Path, name: str) -> bool:
    """Return whether `name` implies a zip file, and `path` is none or fails its checksums."""
    if not name.lower().endswith(ARCHIVES):
        return False
    try:
        with ZipFile(path) as archive:
            return archive.testzip() is not None
    except (BadZipFile, EOFError, zlib.error):
        return True


def _check_members(file: Path | IO[bytes], name: str, depth: int) -> None:
    with ZipFile(file) as archive:
        members = archive.infolist()
        # The declared sizes can be trusted, because zipfile reads no member beyond its own.
        require_memory(sum(member.file_size for member in members), f"Unpacking {name}", REMEDY)
        for member in members:
            path = PureWindowsPath(member.filename)  # It splits at both kinds of slash.
            if path.anchor or ".." in path.parts:
                raise GraphmillError(f"{name} holds {member.filename!r}, outside its own folder.")
            if depth > 1 and path.suffix.lower() in ARCHIVES:
                with archive.open(member) as inner:
                    _check_members(inner, f"{member.filename} in {name}", depth - 1)


def unpacked_size(stream: pa.NativeFile, name: object) -> int:
    """Return a stream's size in bytes. A compressed one is read, up to the memory limit."""
    if stream.seekable():
        return stream.size()
    size = 0
    while size <= memory_limit() and (piece := stream.read_buffer(2**24).size):
        size += piece
    require_memory(size, f"Unpacking {name}", REMEDY)
    return size
