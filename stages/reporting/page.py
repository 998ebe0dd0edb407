"""A study's page: one HTML file that works offline."""

import shlex

from ..storage.lists import ListSummary
from ..study import paths
from . import advice, fronts, graph_summary, plots, uncertainty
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
    """Render the HTML. With `exports` it links to the files beside it, and else stands alone."""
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
        fronts=fronts,
        graph_summary=graph_summary,
        plots=plots,
        uncertainty=uncertainty,
    )


def command(manifest: Manifest) -> str:
    """Return the command that reproduces the study, from the folder that holds reports/."""
    if manifest.shortened:
        return "snakemake --cores all"
    if manifest.file and manifest.file.endswith(paths.IN_MEMORY_STUDY.format(study="fit")):
        return "graphmill.fit(…)  # with the same tables and arguments"
    study = manifest.file or manifest.study
    return shlex.join(["graphmill", "run", f"./{study}" if study.startswith("-") else study])
