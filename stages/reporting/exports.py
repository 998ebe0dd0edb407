"""The models and predictions that lie beside a report, and the runs that they came from."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ..errors import GraphmillError
from ..storage.artifact import Artifact, Metadata, read_provenance
from ..storage.lists import ListSummary, read_summary
from ..study import paths
from .leaderboard import Leaderboard

MODEL = Path(paths.MODEL).name
LISTS = Path(paths.RECOMMENDATIONS).name
FILES = tuple(Path(pattern).name for pattern in (paths.RECOMMENDATIONS, *paths.EXPORTS))


class SavedRun(NamedTuple):
    """The run that a model.h5 holds. `settings` has the task, model, sampler and training."""

    label: str
    saved: datetime
    settings: Metadata
    provenance: Metadata


@dataclass(frozen=True)
class Export:
    """Files in a data set's folder. `run` is None if no readable model says where they are from."""

    dataset: str
    files: list[str]
    run: SavedRun | None = None
    from_winner: bool = False


@dataclass(frozen=True)
class Exports:
    """`current` has the files of the study's data sets by name, and `leftovers` all others."""

    current: dict[str, Export]
    leftovers: list[Export]


def find_exports(folder: Path, boards: list[Leaderboard]) -> Exports:
    """What the report's `folder` holds."""
    current = {board.problem.name: _current(folder, board) for board in boards}
    leftovers = []
    for subfolder in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        export = current.get(subfolder.name)
        files = [name for name in _files(subfolder) if not export or name not in export.files]
        if files:
            run = _saved_run(subfolder / MODEL) if MODEL in files else None
            leftovers.append(Export(subfolder.name, files, run))
    return Exports(current, leftovers)


def find_lists(folder: Path, boards: list[Leaderboard]) -> dict[str, ListSummary]:
    """Read the summary of each winner's recommendations, by data set."""
    summaries = {}
    for board in boards:
        dataset = board.problem.name
        if LISTS in board.problem.exports and _is_winner(
            board, read_provenance(folder / dataset / MODEL)
        ):
            summaries[dataset] = read_summary(folder / dataset / LISTS)
    return {dataset: summary for dataset, summary in summaries.items() if summary}


def _current(folder: Path, board: Leaderboard) -> Export:
    dataset = board.problem.name
    files = _files(folder / dataset)
    run = _saved_run(folder / dataset / MODEL)
    if run and _is_winner(board, run.provenance):
        planned = [name for name in files if name in board.problem.exports]
        return Export(dataset, planned, run, from_winner=True)
    return Export(dataset, files, run)


def _is_winner(board: Leaderboard, provenance: Metadata | None) -> bool:
    """Check whether a saved model with that provenance is the winner's best seed."""
    if not board.ranked:
        return False
    run = board.winner.run
    return provenance == run.provenance | {"seed": run.best_seed.metadata.seed}


def _files(folder: Path) -> list[str]:
    return [name for name in FILES if (folder / name).is_file()]


def _saved_run(path: Path) -> SavedRun | None:
    try:
        model = Artifact(path, "model")
    except GraphmillError:
        return None
    # After a search, only the model's own metadata has the settings that were chosen.
    stored = model.provenance["settings"] | model.metadata
    settings = {part: stored[part] for part in ("task", "model", "sampler", "training")}
    label = settings["model"]["name"]
    if settings["model"]["family"] == "models":
        label += f", {settings['sampler']['name']}"
    saved = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return SavedRun(f"{label}, seed {model.provenance['seed']}", saved, settings, model.provenance)
