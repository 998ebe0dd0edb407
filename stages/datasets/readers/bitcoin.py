"""Bitcoin OTC (Kumar et al. 2016): whether one trader's rating of another will be negative."""

from pathlib import Path

import pyarrow as pa

from graphmill.database.assembly import assemble_database
from graphmill.database.listings import of_edges
from graphmill.graph.record import Graph
from graphmill.settings.strict import Strict
from graphmill.settings.tables import EdgeTable, TableFile
from graphmill.tables.files import read_table
from graphmill.tables.sources import EdgeSource
from graphmill.tables.table import Table

COLUMNS = ["rater", "rated", "rating", "time"]


class Settings(Strict):
    pass


def read(settings: Settings, files: list[Path]) -> Graph:
    (path,) = map(str, files)
    written = read_table(TableFile(path=path, header=False))
    table = Table(path, pa.table(written.content.columns, COLUMNS), written.rows)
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
    return assemble_database([of_edges(EdgeSource(edges, table))])
