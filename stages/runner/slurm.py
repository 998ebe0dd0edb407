"""Asking a Slurm cluster what it offers."""

import subprocess
from functools import cache


@cache
def has_gpus(partition: str | None) -> bool:
    """Whether any node of the partition has a GPU. None stands for the default partition."""
    command = ["sinfo", "--noheader", "--format", "%P %G"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for name, generic_resources in (line.split(maxsplit=1) for line in listing.splitlines()):
        # sinfo marks the default partition with a star.
        chosen = name.rstrip("*") in partition.split(",") if partition else name.endswith("*")
        if chosen and "gpu:" in generic_resources:
            return True
    return False
