"""The data sets that Graphmill knows by name. The entries are in the two YAML files here."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from ..settings.strict import Strict
from ..settings.tables import LabelKind
from ..settings.task import Metric


class Host(Strict):
    """Each of `files`, a path with its sha256, lies under `url`, and under `mirror` in a mirror."""

    url: str = ""
    mirror: str = ""
    files: dict[str, str | None] = {}


class CatalogueEntry(Host):
    """A data set. Those of its files that its own host lacks are with `further_hosts`.

    `official` counts the splits that come with the graph, by name. `split` is the default one:
    such a name, `random`, or the settings of a random split. An entry that is not `verified` has
    never been read from its real files, and may lack their checksums. `split` and `metric` are
    those for the labels of its nodes or graphs, and `edge_labels` is the kind of the edges' own.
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
