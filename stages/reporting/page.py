"""A study's page: one HTML file that works offline."""

import shlex

from ..storage.lists import ListSummary
from . import advice, chance, curves, fronts, graph_summary, maps, summary
from .exports import Exports
from .leaderboard import Leaderboard
from .manifest import Manifest
from .templating import render


def page(
    manifest: Manifest,
    boards: list[Leaderboard],
    exports: Exports | None = None,
    lists: dict[str, ListSummary] | None = None,
) -> str:
    """The HTML. With `exports` it links the files beside it, and without them it stands alone."""
    entries = [entry for board in boards for entry in board.entries]
    versions = {" ".join(pair) for entry in entries for pair in entry.run.versions.items()}
    machines = {machine for entry in entries for machine in entry.values("hardware")}
    return render(
        "study.html",
        study=manifest,
        boards=boards,
        exports=exports,
        lists=lists or {},
        command=command(manifest),
        versions=sorted(versions),
        machines=sorted(machines),
        advice=advice,
        chance=chance,
        curves=curves,
        fronts=fronts,
        graph_summary=graph_summary,
        maps=maps,
        summary=summary,
    )


def command(manifest: Manifest) -> str:
    """The command that repeats the study, in the folder that holds reports/."""
    if manifest.shortened:
        return "snakemake --cores all"
    study = manifest.file or manifest.study
    return shlex.join(["graphmill", "run", f"./{study}" if study.startswith("-") else study])
