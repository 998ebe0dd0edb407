"""The catalogue of built-in data sets, loaded from the two YAML files in this folder."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from ..settings.strict import Strict
from ..settings.tables import LabelKind
from ..settings.task import Metric


def _mirror_folder(keys: dict[str, Any]) -> str:
    """Return owner/repository for a commit on GitHub, or else the URL without its scheme."""
    return re.sub(r"^https://(raw\.githubusercontent\.com/)?|/[0-9a-f]{40}$", "", keys["url"])


class Host(Strict):
    """A download host: its base `url`, its folder in a `mirror`, and each file's SHA-256."""

    url: str = ""
    mirror: str = Field(default_factory=_mirror_folder)
    files: dict[str, str | None] = {}


class CatalogueEntry(Host):
    """A data set, with its reader and its default protocol.

    further_hosts: the hosts of files that the main host lacks
    official:      the number of published splits, by name
    split, metric: the defaults for node or graph labels; `split` is a name from `official`,
                   `random`, or the settings of a random split
    edge_labels:   the kind of the edges' labels
    history:       for a forecast, `frozen` if test examples see no row from the test period
    verified:      False if the real files have never been read; they may then lack checksums
    """

    description: str
    credit: str
    licence: str
    reader: str
    options: dict[str, Any] = {}
    further_hosts: list[Host] = []
    official: dict[str, int] = {}
    split: str | dict[str, Any] = "random"
    task: str = "node"
    metric: Metric = "accuracy"
    edge_labels: LabelKind = "classification"
    history: str = "ongoing"
    generated: bool = False
    weighted: bool = False
    verified: bool = True

    @property
    def hosts(self) -> list[Host]:
        return [host for host in (self, *self.further_hosts) if host.files]

    @property
    def all_files(self) -> dict[str, str | None]:
        return {name: sha256 for host in self.hosts for name, sha256 in host.files.items()}


@cache
def catalogue() -> dict[str, CatalogueEntry]:
    files = (Path(__file__).with_name(name) for name in ("catalogue.yaml", "collections.yaml"))
    entries = yaml.load(b"".join(file.read_bytes() for file in files), yaml.CSafeLoader)
    return {name: CatalogueEntry.model_validate(entry) for name, entry in entries.items()}
