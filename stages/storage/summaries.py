"""Summaries of a saved model, for the report.

Permutation importances are an artifact. The statistics of recommendation lists are in the
metadata of recommendations.parquet.
"""

from pathlib import Path
from typing import Literal

import pyarrow as pa
from pyarrow import parquet

from ..settings.strict import Record, stored_as
from .artifact import Artifact, Metadata, write_artifact

# Which values were permuted: the example's own, its neighbours', or, for pairs and graphs, those of
# all nodes. In a forecast all other rows are neighbours, and `rows` means that a table was masked.
Whose = Literal["own", "neighbours", "nodes", "rows"]
PARQUET_METADATA_KEY = b"graphmill"


class Importance(Record):
    """A column's importance: the `rise` in validation loss, divided by a constant model's loss."""

    column: str
    whose: Whose
    rise: float


class Ablation(Record):
    """A model's held-out metric with all columns, and when it is trained without some."""

    model: str
    full: float
    reduced: float


class Importances(Record):
    """The column importances of the named `model`, or the `reason` why none were computed."""

    model: str
    columns: list[Importance] = []
    reason: str | None = None
    without_unverified: Ablation | None = None


def write_importances(path: str | Path, importances: Importances, provenance: Metadata) -> None:
    write_artifact(path, "importance", {}, importances.model_dump(mode="json"), provenance)


def read_importances(path: str | Path) -> Importances:
    artifact = Artifact(path, "importance")
    with artifact.checking():
        return Importances.model_validate(artifact.metadata)


class SampleQuery(Record):
    """A query, with its highest-weighted known items and its top recommendations."""

    id: str
    degree: int = stored_as("count")
    known_items: list[str] = stored_as("had")
    recommended_items: list[str] = stored_as("listed")


class RecommendationSummary(Record):
    """Coverage and popularity bias of all recommendation lists.

    types: the node types of the queries and of the items
    n_items, n_covered: the numbers of all items, and of those that occur in any list
    popular_…: the fraction of the lists, and of the known edges, with the 10 % most popular items
    fallback_rate: the fraction of recommendations that were filled in by popularity
    """

    types: list[str]
    n_items: int = stored_as("items")
    n_covered: int = stored_as("covered")
    popular_in_lists: float
    popular_in_data: float
    fallback_rate: float = stored_as("fallbacks")
    examples: list[SampleQuery]


def with_summary(lists: pa.Table, summary: RecommendationSummary) -> pa.Table:
    return lists.replace_schema_metadata(
        {PARQUET_METADATA_KEY: summary.model_dump_json(by_alias=True)}
    )


def read_summary(path: Path) -> RecommendationSummary | None:
    """Read the summary. Return None if the file is missing, or is too old to have one."""
    if not path.is_file():
        return None
    text = (parquet.read_schema(path).metadata or {}).get(PARQUET_METADATA_KEY)
    return text and RecommendationSummary.model_validate_json(text)
