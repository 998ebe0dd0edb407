"""A study's index.html: one file that works offline."""

import shlex

from graphmill.reporting import advice, curves, fronts, maps
from graphmill.reporting.boards import Board
from graphmill.reporting.templating import write_from
from graphmill.storage.artifact import Metadata


def write_page(path: str, manifest: Metadata, boards: list[Board], exported: list[bool]) -> None:
    entries = [entry for board in boards for entry in board.entries]
    versions = {f"{name} {v}" for entry in entries for name, v in entry.run.versions.items()}
    machines = {machine for entry in entries for machine in entry.values("hardware")}
    write_from(
        "study.html",
        path,
        study=manifest,
        boards=boards,
        exported=exported,
        command=command(manifest),
        versions=sorted(versions),
        machines=sorted(machines),
        advice=advice,
        curves=curves,
        fronts=fronts,
        maps=maps,
    )


def command(manifest: Metadata) -> str:
    """The one that repeats the study, in the folder that holds reports/."""
    if manifest["shortened"]:
        return "snakemake --cores all"
    study = manifest["file"] or manifest["study"]
    return shlex.join(["graphmill", "run", f"./{study}" if study.startswith("-") else study])
