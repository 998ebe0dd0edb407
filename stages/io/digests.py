"""The size and the digest of a user's input, which is a file or a folder of part files."""

import hashlib
from pathlib import Path


def part_files(path: str | Path) -> list[Path]:
    """The file itself, or a folder's files less the markers that Spark and its like leave there."""
    path = Path(path)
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
    """A folder's digest covers the names of its files too, because these may hold a column."""
    if Path(path).is_dir():
        parts = [(file.relative_to(path).as_posix(), sha256_of(file)) for file in part_files(path)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
