"""The importance artifact: the permutation importance of each input column."""

from pathlib import Path
from typing import Literal

from .artifact import Artifact, Metadata, write_artifact
from .record import Record

# Which values were permuted: the example's own, its neighbours', or, for pairs and graphs, those of
# all nodes. In a forecast all other rows are neighbours, and `rows` means that a table was masked.
Whose = Literal["own", "neighbours", "nodes", "rows"]


class Importance(Record):
    """A column's importance: the `rise` in validation loss, divided by a constant model's loss."""

    column: str
    whose: Whose
    rise: float


class Importances(Record):
    """The column importances of the named `model`, or the `reason` why none were computed."""

    model: str
    columns: list[Importance] = []
    reason: str | None = None


def write_importances(path: str | Path, importances: Importances, provenance: Metadata) -> None:
    write_artifact(path, "importance", {}, importances.model_dump(mode="json"), provenance)


def read_importances(path: str | Path) -> Importances:
    artifact = Artifact(path, "importance")
    with artifact.checking():
        return Importances.model_validate(artifact.metadata)
