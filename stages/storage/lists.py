"""Summary statistics of recommendation lists, in the metadata of recommendations.parquet."""

from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from .record import Record, stored_as

PARQUET_METADATA_KEY = b"graphmill"


class SampleQuery(Record):
    """A query, with the known items that have most weight in it, and its top recommendations."""

    id: str
    degree: int = stored_as("count")
    known_items: list[str] = stored_as("had")
    recommended_items: list[str] = stored_as("listed")


class ListSummary(Record):
    """Coverage and popularity bias of all recommendation lists.

    types: the node types of the queries and of the items
    items, covered: the numbers of all items, and of those that occur in any list
    popular_…: the fraction of the lists, and of the known edges, with the 10 % most popular items
    fallback_rate: the fraction of recommendations that were filled in by popularity
    """

    types: list[str]
    items: int
    covered: int
    popular_in_lists: float
    popular_in_data: float
    fallback_rate: float = stored_as("fallbacks")
    examples: list[SampleQuery]


def with_summary(lists: pa.Table, summary: ListSummary) -> pa.Table:
    return lists.replace_schema_metadata(
        {PARQUET_METADATA_KEY: summary.model_dump_json(by_alias=True)}
    )


def read_summary(path: Path) -> ListSummary | None:
    """Read the summary. Return None if the file is missing, or is too old to have one."""
    stored = (
        (parquet.read_schema(path).metadata or {}).get(PARQUET_METADATA_KEY)
        if path.is_file()
        else None
    )
    return stored and ListSummary.model_validate_json(stored)
