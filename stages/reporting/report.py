"""A study's results in memory, from which the page is rendered on demand."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from ..storage.lists import ListSummary
from ..storage.runs import Run, read_run
from ..study import paths
from .exports import find_lists
from .leaderboard import Leaderboard, leaderboards
from .manifest import Manifest, read_manifest
from .results import leaderboard_table


@dataclass(frozen=True)
class Report:
    """The results of a study. It refers to no file, so it outlives the study's folder."""

    manifest: Manifest
    boards: list[Leaderboard]
    lists: dict[str, ListSummary]

    @cached_property
    def leaderboard(self) -> pa.Table:
        """A table with one row per configuration, best first."""
        return leaderboard_table(self.boards)

    def page(self) -> str:
        """Render the report as a standalone HTML page."""
        from .page import page  # imports matplotlib, which is slow

        return page(self.manifest, self.boards, lists=self.lists)


def load_report(folder: str | Path, study: str) -> Report:
    """Read the results of the study of that name. `folder` holds data/ and reports/."""
    root = Path(folder)
    manifest = read_manifest(root / paths.manifest_path(study))
    boards = leaderboards(manifest, root, _read_run_into_memory)
    lists = find_lists(root / paths.REPORT_FOLDER.format(study=study), boards)
    return Report(manifest, boards, lists)


def _read_run_into_memory(path: Path) -> Run:
    """Copy the arrays that the plots need, and drop the weights and the outputs."""
    run = read_run(path)
    seeds = [deepcopy(replace(seed, weights={}, outputs={})) for seed in run.seeds]
    return replace(run, seeds=seeds)
