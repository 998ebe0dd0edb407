"""A study's manifest: its data sets, and the path of each configuration's run."""

import json
from pathlib import Path

from ..storage.artifact import Metadata
from ..storage.record import Record
from ..storage.runs import Design


class Configuration(Design):
    """A configuration with the path of its run, which need not exist yet."""

    run: str


class DataSource(Record):
    """A graph's reader and split. `files` has each input file's name and SHA-256."""

    reader: str
    options: Metadata
    split: str | Metadata
    files: list[tuple[str, str | None]]


class Problem(Record):
    """A data set with its task, its metric and its configurations.

    exports: the names of the files that are exported for the winner
    importance: the path of the importance artifact, if there is one
    """

    name: str
    description: str = ""
    credit: str = ""
    generated: bool = False
    source: DataSource | None = None
    task: str
    task_settings: Metadata = {}
    metric: str
    inductive: bool = False
    configurations: list[Configuration] = []
    exports: list[str] = []
    importance: str | None = None


class IncompatiblePair(Record):
    """A model and a sampler that the study combines but that cannot run together."""

    dataset: str
    model: str
    sampler: str
    variant: str
    reason: str


class Manifest(Record):
    """The description of a study that its report is built from.

    file: the path of the study, or None for a shipped one
    shortened: whether this is the default run's short form of a shipped study
    """

    study: str
    description: str = ""
    file: str | None
    shortened: bool = False
    seeds: int
    datasets: list[Problem] = []
    left_out: list[IncompatiblePair] = []


def read_manifest(path: str | Path) -> Manifest:
    stored = json.loads(Path(path).read_bytes())
    # An old manifest has no `file`, and the ledger must not take it for a shipped study.
    return Manifest.model_validate({"file": f"{stored.get('study')}.yaml"} | stored)
