"""The importance artifact: how much a model relies on each column of the tables."""

from pathlib import Path
from typing import Literal

from .artifact import Artifact, Metadata, write_artifact
from .record import Record

# An example's own row; the nodes around it; or all nodes, where the examples are pairs or graphs.
# In a forecast the neighbours are all other rows, and `rows` stands for a table as a whole.
Whose = Literal["own", "neighbours", "nodes", "rows"]


class Importance(Record):
    """`rise` is that of the validation loss, as a share of the loss of the constant baseline."""

    column: str
    whose: Whose
    rise: float


class Importances(Record):
    """`model` names what was measured. `reason` says why nothing was, if so."""

    model: str
    columns: list[Importance] = []
    reason: str | None = None


def write_importances(path: str | Path, importances: Importances, provenance: Metadata) -> None:
    write_artifact(path, "importance", {}, importances.model_dump(mode="json"), provenance)


def read_importances(path: str | Path) -> Importances:
    artifact = Artifact(path, "importance")
    with artifact.checking():
        return Importances.model_validate(artifact.metadata)
