"""Summary statistics of recommendation lists, in the metadata of recommendations.parquet."""

from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from .record import Record

KEY = b"graphmill"


class SampleQuery(Record):
    """A sample query: its id, its degree, its main known items (`had`) and its top results."""

    id: str
    count: int
    had: list[str]
    listed: list[str]


class ListSummary(Record):
    """Coverage and popularity bias of all recommendation lists.

    types:     the node types of the queries and of the items
    items:     the number of items
    covered:   the number of items that occur in any list
    popular_…: the share of the 10 % most popular items, in the lists and in the known edges
    fallbacks: the fraction of recommendations that were filled in by popularity
    """

    types: list[str]
    items: int
    covered: int
    popular_in_lists: float
    popular_in_data: float
    fallbacks: float
    examples: list[SampleQuery]


def with_summary(lists: pa.Table, summary: ListSummary) -> pa.Table:
    return lists.replace_schema_metadata({KEY: summary.model_dump_json()})


def read_summary(path: Path) -> ListSummary | None:
    """Read the summary. Return None if the file is missing or, as in format 1, has none."""
    stored = (parquet.read_schema(path).metadata or {}).get(KEY) if path.is_file() else None
    return stored and ListSummary.model_validate_json(stored)
