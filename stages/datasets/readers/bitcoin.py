"""Bitcoin OTC (Kumar et al. 2016): whether one trader's rating of another will be negative."""

from pathlib import Path

import pyarrow as pa

from ...data.ingestion import graph_from_tables
from ...graph.record import Graph
from ...io.sources import read_table
from ...io.table import Table
from ...settings.files import TableFile
from ...settings.schema import Schema
from ...settings.strict import Strict as Settings
from ...settings.tables import EdgeTable

COLUMNS = ["rater", "rated", "rating", "time"]


def read(settings: Settings, files: list[Path]) -> Graph:
    (path,) = map(str, files)
    raw = read_table(TableFile(path=path, header=False))
    table = Table(path, pa.table(raw.content.columns, COLUMNS), raw.rows)
    edges = EdgeTable(
        path=path,
        type="rating",
        source_type="trader",
        target_type="trader",
        source="rater",
        target="rated",
        directed=True,
        time="time",
        label="rating",
        positive=[str(rating) for rating in range(-10, 0)],
        outcomes=["rating"],
        known_after="0",
    )
    return graph_from_tables(Schema(edges=[edges], forecast=True), table)
