"""What recommendations.parquet says of its lists as a whole, in the file's own metadata."""

from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from .record import Record

KEY = b"graphmill"


class Example(Record):
    """A source with so many known items, the titles of a few of those, and the top of its list."""

    id: str
    count: int
    had: list[str]
    listed: list[str]


class ListSummary(Record):
    """Of the lists of the sources or the users. `types` are theirs and the items'.

    covered:   the items that are in any list
    popular_…: the share of the most popular tenth of the items, in the lists and in the known links
    fallbacks: the share of the entries that are there only for being popular
    """

    types: list[str]
    items: int
    covered: int
    popular_in_lists: float
    popular_in_data: float
    fallbacks: float
    examples: list[Example]


def with_summary(lists: pa.Table, summary: ListSummary) -> pa.Table:
    return lists.replace_schema_metadata({KEY: summary.model_dump_json()})


def read_summary(path: Path) -> ListSummary | None:
    """None if there is no such file, or one of format 1."""
    stored = (parquet.read_schema(path).metadata or {}).get(KEY) if path.is_file() else None
    return stored and ListSummary.model_validate_json(stored)
