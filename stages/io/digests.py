"""The size and the SHA-256 digest of an input, which is a file or a folder of part files."""

import hashlib
from pathlib import Path


def part_files(path: str | Path) -> list[Path]:
    """List the file itself, or a folder's files without hidden ones and markers like _SUCCESS."""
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
    """Hash a file or a folder. A folder's digest includes its paths, which may hold partitions."""
    if Path(path).is_dir():
        parts = [(file.relative_to(path).as_posix(), sha256_of(file)) for file in part_files(path)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
