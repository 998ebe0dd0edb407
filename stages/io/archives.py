"""Checks on packed files, before anything unpacks them. No reader extracts one to the disk."""

import zlib
from pathlib import Path, PureWindowsPath
from typing import IO
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from ..errors import GraphmillError
from .limits import memory_allowed, require_memory

ARCHIVES = (".zip", ".npz")
REMEDY = "A file is never unpacked past that."
MOST_NESTED = 2


def check_archive(path: str | Path) -> None:
    """Refuse a zip file that reaches outside its folder, or unpacks to more than the memory."""
    if str(path).lower().endswith(ARCHIVES):
        try:
            _check(Path(path), str(path), MOST_NESTED)
        except BadZipFile as error:
            raise GraphmillError(f"{path} cannot be read as a zip file ({error}).") from error


def is_broken_archive(path: str | Path, name: str) -> bool:
    """Whether a file called `name` should be a zip file, and is none or fails its own checksums."""
    if not name.lower().endswith(ARCHIVES):
        return False
    try:
        with ZipFile(path) as archive:
            return archive.testzip() is not None
    except (BadZipFile, EOFError, zlib.error):
        return True


def _check(file: Path | IO[bytes], name: str, levels: int) -> None:
    with ZipFile(file) as archive:
        members = archive.infolist()
        # zipfile yields no more of a member than the size that it declares.
        require_memory(sum(member.file_size for member in members), f"Unpacking {name}", REMEDY)
        for member in members:
            place = PureWindowsPath(member.filename)  # which knows both kinds of slash
            if place.anchor or ".." in place.parts:
                raise GraphmillError(f"{name} holds {member.filename!r}, outside its own folder.")
            if levels > 1 and place.suffix.lower() in ARCHIVES:
                with archive.open(member) as inner:
                    _check(inner, f"{member.filename} in {name}", levels - 1)


def unpacked_size(stream: pa.NativeFile, name: object) -> int:
    """A compressed stream declares no size, so it is read to its end or to the limit."""
    if stream.seekable():
        return stream.size()
    size = 0
    while size <= memory_allowed() and (piece := stream.read_buffer(2**24).size):
        size += piece
    require_memory(size, f"Unpacking {name}", REMEDY)
    return size
